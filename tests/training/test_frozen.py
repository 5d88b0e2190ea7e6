import copy
import time

import numpy as np
import pytest
import torch

from fairtrain import frozen
from fairtrain.data.cache import LIMIT_VARIABLE, kept
from fairtrain.data.views import Views
from fairtrain.embedding import embed
from fairtrain.frozen import FrozenOutput, has_frozen_output
from fairtrain.losses import LOSSES
from fairtrain.methods import METHODS
from fairtrain.models.backbones import Timm
from tests.training.runs import BACKBONES, EVERY_RUN, comparable, faces, on_timm, train, whole_and_resumed

CPU = torch.device("cpu")
AUGMENTED = {"views": 2, "rescale": 0.7, "grey": 0.3}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTRAIN_CACHE", str(tmp_path))
    monkeypatch.setattr(frozen, "LEAST_PART", 8)
    return tmp_path


@pytest.fixture
def encoded(monkeypatch):
    """The sizes of the batches that have gone through the frozen layers, other than the one fixed image."""
    sizes, compute = [], FrozenOutput._compute
    monkeypatch.setattr(
        FrozenOutput, "_compute", lambda self, *rows: (sizes.append(len(rows[0])), compute(self, *rows))[1]
    )
    return sizes


def test_the_list_of_runs_has_every_loss_and_method():
    assert {run.get("loss") for run in EVERY_RUN} >= set(LOSSES)
    assert {run.get("method", "baseline") for run in EVERY_RUN} == set(METHODS)


@pytest.mark.parametrize("stages", BACKBONES)
@pytest.mark.parametrize("run", EVERY_RUN, ids=lambda run: f"{run.get('method')} {run.get('loss')}")
def test_every_loss_and_method_trains_on_timm(run, stages):
    trainer = on_timm(stages, **run)
    before = trainer.model.fc.weight.clone(), trainer.model.backbone.conv1[0].weight.clone()
    train(trainer)
    assert not torch.equal(trainer.model.fc.weight, before[0])
    assert torch.equal(trainer.model.backbone.conv1[0].weight, before[1]) == bool(stages)
    assert embed(trainer.network, trainer.faces, CPU, mirror=True).isfinite().all()


@pytest.mark.parametrize(("settings", "views"), [({}, 2), (AUGMENTED, 4)])
def test_frozen_layers_run_once_for_all_epochs_rows_and_seeds(encoded, settings, views):
    first = train(on_timm("all", train=settings))
    other = on_timm("all", "invreg", train=settings | {"lr": 0.03}, seed=1, partitions=1)
    other.model.backbone.load_state_dict(first.model.backbone.state_dict())  # as pretrained weights are alike
    train(other)
    assert sum(encoded) == views * len(first.faces)


@pytest.mark.parametrize("stages", [1, "all"])
@pytest.mark.parametrize("gigabytes", ["0", "2e-5"])
def test_a_cache_with_little_or_no_room_changes_no_result(monkeypatch, cache, stages, gigabytes):
    def trained():
        return comparable(
            train(on_timm(stages, train=AUGMENTED, architecture="test_efficientnet")).state_dict()
        )

    monkeypatch.setenv(LIMIT_VARIABLE, gigabytes)
    cramped = trained()
    assert sum(file.stat().st_size for file in cache.rglob("rows.npy")) <= 1.1e9 * float(gigabytes)
    monkeypatch.delenv(LIMIT_VARIABLE)
    assert cramped == trained()


def test_a_cache_that_cannot_be_written_is_done_without(monkeypatch, cache):
    (cache / "file").touch()
    monkeypatch.setenv("FAIRTRAIN_CACHE", str(cache / "file/cache"))
    assert train(on_timm("all")).history[-1]["loss"] > 0


def test_the_entries_used_longest_ago_make_room_unless_they_are_in_use(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "4.5e-6")
    built = []

    def use(keys):
        for key in keys:
            kept(key, 1000, lambda key=key: (built.append(key), np.zeros(1000, np.uint8))[1])
            time.sleep(0.01)  # file times are coarse

    use("abcdabcda")
    assert "".join(built) == "abc"
    monkeypatch.setattr("fairtrain.data.cache.SECONDS_IN_USE", 0)
    use("dab")
    assert "".join(built) == "abcdb"


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_what_is_kept_is_the_output_to_the_stated_precision(scale):
    model, data, views = on_timm("all").model, faces(), Views(1, 0.5, {"rotate": 1})
    model.std /= scale
    for each in model.backbone.modules():
        each.bias = None if getattr(each, "bias", None) is None else torch.nn.Parameter(0 * each.bias, False)
    indices, chosen = np.array([5, 32, 0, 5]), np.array([0, 1, 2, 2])
    exact = model.encode(next(views.load(data, [indices], [chosen], 8, CPU))).flatten(1)
    found = FrozenOutput(model, data, CPU, views).take(indices, chosen).flatten(1)
    assert ((found - exact).abs() <= 2**-11 * exact.abs() + 1e-5 * exact.amax(1, keepdim=True)).all()


def test_other_weights_pixels_or_code_are_never_served_the_same_output(monkeypatch):
    model, data = on_timm("all").model, faces()

    def check(model, data):
        plain = copy.deepcopy(model).eval().requires_grad_(True)
        assert has_frozen_output(model) and not has_frozen_output(plain)
        found, expected = embed(model, data, CPU), embed(plain, data, CPU)
        assert (found - expected).norm() < 2e-3 * expected.norm()

    check(model, data)
    check(model, data.subset(np.arange(32, -1, -1)))
    model.backbone.bn1.running_mean += 0.5
    check(model, data)
    monkeypatch.setattr(Timm, "scale_pixels", lambda _, images: -images)
    check(model, data)


def test_settings_and_code_count_even_where_the_sample_does_not_show_them(encoded):
    model, data = on_timm("all").model, faces()
    for _ in range(2):
        embed(model, data, CPU)
    model.settings = model.settings.model_copy(update={"dropout": 0.1})
    embed(model, data, CPU)
    assert sum(encoded) == len(data)
    model.settings = model.settings.model_copy(update={"stage": 1})
    embed(model, data, CPU)
    token = frozen.model_code.set("edited")
    embed(model, data, CPU)
    frozen.model_code.reset(token)
    assert sum(encoded) == 3 * len(data)


def test_a_method_or_model_that_changes_the_images_is_obeyed():
    run = on_timm("all", "mixfair")
    seen = []

    def objective(step):
        step.images = 0 * step.images
        seen.append(step.features.std(0).max())
        return step.classify().values.mean()

    run.method.objective = objective
    next(run.train_epoch())
    assert seen == [0]

    class Noisy(Timm):
        def encode(self, images):
            return super().encode(images + torch.rand_like(images))

    assert not has_frozen_output(Noisy(run.setup.model))


@pytest.mark.parametrize("stages", [1, "all"])
def test_resuming_is_exact(stages):
    whole, resumed = whole_and_resumed(lambda: on_timm(stages, "mixfair", train=AUGMENTED))
    assert whole == resumed != comparable(on_timm(stages).state_dict())
