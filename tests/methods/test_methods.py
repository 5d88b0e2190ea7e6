import json

import numpy as np
import pytest
import torch

from fairtrain.methods.base import Batch, Step
from fairtrain.methods.bias import bias_difference, measure_bias
from fairtrain.methods.invreg.learning import learn_partition
from fairtrain.methods.mixup import mix
from fairtrain.methods.suppression import BalancedSampler
from tests.training.runs import QUICK_PASS, comparable, train, trainer


def partitions(run):
    return [(entry["epoch"], record) for entry in run.history for record in entry.get("partitions", [])]


@pytest.mark.parametrize(("precision", "itemsize"), [("float32", 4), ("float16", 2)])
def test_a_16_bit_run_learns_partitions_from_half_the_memory(precision, itemsize, monkeypatch):
    held = []

    def learn(embeddings, *rest):
        held.append(embeddings.itemsize)
        return learn_partition(embeddings, *rest)

    monkeypatch.setattr("fairtrain.methods.invreg.method.learn_partition", learn)
    ((_, record),) = partitions(train(trainer("invreg", partitions=1, train={"precision": precision}), 2))
    assert held == [itemsize] and record["objective"] < 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "run", [{"method": "pass", **QUICK_PASS}, {"method": "invreg", "start": "principal"}]
)
def test_labels_may_be_read_only_as_the_cache_maps_them(run):
    run = trainer(**run, train={"epochs": 2})
    run.faces.labels.flags.writeable = False
    torch.set_warn_always(True)
    try:
        assert np.isfinite(train(run).history[-1]["loss"])
    finally:
        torch.set_warn_always(False)


def test_each_partition_is_recorded():
    run = train(trainer("invreg", partitions=2, subsets=3))
    (_, first), (_, second) = partitions(run)
    assert json.loads(json.dumps(run.history, allow_nan=False)) == run.history
    assert first["objective"] < 0 and first["agreement"] == [] and 1 / 3 <= second["agreement"][0] <= 1
    assert second["sizes"] == run.method.partitions[1].bincount(minlength=3).tolist()
    assert set(second["makeup"]) == {"race", "gender", "race × gender"}
    for counts in second["makeup"].values():
        assert np.sum(list(counts.values()), 0).tolist() == second["sizes"]
    for subset, images in enumerate(second["samples"]):
        assert (run.method.partitions[1, run.faces.labels[images]] == subset).all()


def test_ground_truth_partitions_follow_the_attributes():
    (epoch, race), (_, gender) = partitions(
        train(trainer("invreg", source="attributes", attributes=["race", "gender"]))
    )
    assert epoch == 1
    assert race["makeup"]["race"] == {"a": [4, 0, 0], "b": [0, 4, 0], "c": [0, 0, 3]}
    assert gender["makeup"]["gender"] == {"f": [6, 0], "m": [0, 5]}


def test_random_partitions_have_equal_subsets_and_come_when_due():
    made = partitions(train(trainer("invreg", source="random", train={"epochs": 10})))
    assert [(epoch, record["sizes"]) for epoch, record in made] == [(1, [6, 5]), (5, [6, 5]), (8, [6, 5])]
    assert max(made[2][1]["agreement"]) < 1


def test_keeping_only_the_latest_partition_matters_from_the_second_on():
    runs = [
        train(trainer("invreg", source="random", keep=keep, train={"epochs": 4}))
        for keep in ("all", "latest")
    ]
    every, latest = ([entry.get("penalty") for entry in run.history] for run in runs)
    assert every[:2] == latest[:2] and every[2] != latest[2]


def test_a_single_subset_still_has_an_irmv1_penalty():
    run = train(trainer("invreg", subsets=1))
    assert [record["sizes"] for _, record in partitions(run)] == [[11]]
    assert run.history[1]["penalty"] > 0


def step_of(run):
    torch.manual_seed(0)
    return Step(
        run.model,
        run.loss,
        run.model.encode,
        Batch.of(torch.randn(8, 3, 8, 8), torch.arange(8)),
        None,
        0,
        (0, 0, 0),
    )


def test_in_evaluation_mode_bias_measures_unequal_norms():
    run = train(trainer(), 1)
    run.model.eval()
    step, partners = step_of(run), torch.arange(8).roll(1)
    own, other = step.embeddings, step.embeddings[partners]
    gap = own.square().sum(1) - other.square().sum(1)
    want = gap * (1 - torch.cosine_similarity(own, other) ** 2) / (own + other).square().sum(1)
    torch.testing.assert_close(bias_difference(step, partners), want)


def test_measuring_bias_leaves_the_model_alone():
    run = trainer()
    before = comparable(run.model.state_dict())
    assert measure_bias(step_of(run)) > 0
    assert comparable(run.model.state_dict()) == before


def test_a_mixture_takes_its_share_from_its_own_row():
    assert mix(torch.tensor([0.0, 4.0]), torch.tensor([1, 0]), 0.75).tolist() == [1, 3]


def test_pass_trains_a_generator_on_the_unchanged_network():
    run = train(trainer("pass", **QUICK_PASS), 3)
    model, generator = comparable(run.model.state_dict()), comparable(run.method.state_dict())
    assert run.network is run.model
    assert train(run).network.eval()(torch.zeros(2, 3, 8, 8)).shape == (2, 256)
    assert comparable(run.method.state_dict()) != generator
    assert comparable(run.model.state_dict()) == model


def test_pass_samples_groups_and_then_identities_evenly():
    labels, groups = np.array([0] * 20 + [1, 2, 2, 3]), np.array([0, 0, 2, -1])
    drawn = labels[BalancedSampler(labels, groups, np.random.default_rng(0)).draw(100, 100)]
    assert np.bincount(drawn.ravel(), minlength=4) / drawn.size == pytest.approx(
        [0.25, 0.25, 0.5, 0], abs=0.02
    )
