import json
import re

import onnxruntime
import pytest
import torch

from fairtrain.errors import InputError
from fairtrain.models import build_model
from fairtrain.models.checkpoints import load_checkpoint
from fairtrain.models.export import export_onnx, export_state_dict
from fairtrain.registry import METHODS, MODELS
from fairtrain.settings import InputPath

TINY = {"input_size": 32, "embedding_size": 8}
IMAGES = torch.rand(3, 3, 32, 32, generator=torch.Generator().manual_seed(0)) * 2 - 1


def network(name, **settings):
    """With BatchNorm statistics of its own, so that losing them would show."""
    torch.manual_seed(0)
    model = build_model(MODELS.settings(name, **TINY | settings))
    with torch.no_grad():
        model(IMAGES)
    return model.eval()


def with_pass(model):
    return METHODS["pass"](METHODS.settings("pass"), model.embedding_size, 5).network(model)


def assert_same(got, want):
    assert (torch.as_tensor(got) - want).abs().max() < 1e-4 * want.abs().max()


@pytest.fixture(scope="module")
def iresnet():
    return network("iresnet18")


@pytest.fixture(scope="module")
def mixfair(tmp_path_factory):
    """A file laid out as MixFairFace's are, and the network in it, which expects pixels from 0 to 1."""
    model, path = network("iresnet18", head="debias"), tmp_path_factory.mktemp("mixfair") / "model_1_39.pkl"
    state = {
        key if key.startswith("mid.") else f"encoder.{key}": value
        for key, value in model.state_dict().items()
    }
    unused = {
        "encoder.fc.weight": torch.ones(8, 2048),
        "encoder.bn2.bias": torch.ones(512),
        "product.weight": torch.ones(5, 8),
    }
    torch.save(state | unused, path)
    return path, model


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        lambda state: {f"module.{key}": value for key, value in state.items()},
        lambda state: {
            "epoch": 3,
            "state_dict_backbone": state,
            "state_dict_softmax_fc": {"kernel": torch.ones(8, 5)},
        },
    ],
    ids=["bare", "wrapped", "training checkpoint"],
)
def test_arcface_torch_and_invreg_files_load(tmp_path, iresnet, wrap):
    torch.save(wrap(iresnet.state_dict()), tmp_path / "model.pt")
    assert_same(load_checkpoint(tmp_path / "model.pt")(IMAGES), iresnet(IMAGES))


def test_mixfairface_keeps_its_pixel_scaling_everywhere(tmp_path, mixfair):
    path, model = mixfair
    want = model((IMAGES + 1) / 2)
    assert_same(load_checkpoint(path)(IMAGES), want)
    started = build_model(MODELS.settings("iresnet18", head="debias", weights=path, **TINY)).eval()
    assert_same(started(IMAGES), want)
    resumed = network("iresnet18", head="debias")
    resumed.load_state_dict(started.state_dict())
    export_state_dict(resumed, tmp_path / "exported.pt")
    assert_same(load_checkpoint(tmp_path / "exported.pt")(IMAGES), want)


def test_the_released_mixfairface_layout_loads(tmp_path, outside_data):
    shapes = json.loads((outside_data / "formats/checkpoint_keys/mixfairface_iresnet34.json").read_text())
    torch.save({key: torch.ones(()).expand(shape) for key, shape in shapes.items()}, tmp_path / "model.pkl")
    model = load_checkpoint(tmp_path / "model.pkl")
    assert model.settings == MODELS.settings("iresnet34", head="debias")


def test_a_starting_point_must_fit_the_model(mixfair):
    with pytest.raises(
        InputError, match=r"model_1_39.pkl does not fit .*head: standard.*unexpected \(first: mid"
    ):
        build_model(MODELS.settings("iresnet18", weights=mixfair[0], **TINY))


def test_an_exported_iresnet_is_a_plain_state_dict(tmp_path, iresnet):
    export_state_dict(iresnet, tmp_path / "model.pt")
    assert list(torch.load(tmp_path / "model.pt", weights_only=True)) == list(iresnet.state_dict())


@pytest.mark.parametrize("wrap", [lambda model: model, with_pass], ids=["plain", "pass"])
@pytest.mark.parametrize("head", ["standard", "debias"])
def test_exported_small_networks_load_again(tmp_path, head, wrap):
    model = wrap(network("small", head=head, width=5))
    export_state_dict(model, tmp_path / "model.pt")
    assert_same(load_checkpoint(tmp_path / "model.pt")(IMAGES), model(IMAGES))


@pytest.mark.parametrize("kind", ["small with pass", "mixfairface"])
def test_onnx_gives_our_embeddings_for_any_batch(tmp_path, mixfair, kind):
    model = load_checkpoint(mixfair[0]) if kind == "mixfairface" else with_pass(network("small"))
    export_onnx(model.to(memory_format=torch.channels_last), tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for images in (IMAGES, IMAGES[:1]):
        assert_same(session.run(["embeddings"], {"images": images.numpy()})[0], model(images))
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert not re.search(rb"/\w+/\w+\.py", (tmp_path / "model.onnx").read_bytes())


def test_exported_settings_keep_a_files_name_and_lose_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(MODELS, "_classes", dict(MODELS))

    @MODELS.register("with_files")
    class WithFiles(MODELS["small"]):
        class Settings(MODELS["small"].Settings):
            table: InputPath
            others: dict[str, list[str]]

    (tmp_path / "table.txt").touch()
    others = {"files": [str(tmp_path / "a.npy"), r"C:\Users\someone\b.npy", "hub/name"]}
    model = network("with_files", table=tmp_path / "table.txt", others=others)
    export_state_dict(model, tmp_path / "model.pt")
    assert tmp_path.name.encode() not in (tmp_path / "model.pt").read_bytes()
    monkeypatch.chdir(tmp_path)
    loaded = load_checkpoint("model.pt")
    assert loaded.settings.others == {"files": ["a.npy", "b.npy", "hub/name"]}
    assert_same(loaded(IMAGES), model(IMAGES))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (torch.nn.Linear(2, 2), "pickled model, which is never loaded"),
        ({"epoch": 1}, "neither a state dict"),
        ({"weight": torch.ones(2)}, "keys such as weight"),
        ({"weight": torch.tensor([torch.nan])}, "weight holds NaN"),
    ],
)
def test_other_content_is_refused(tmp_path, content, message):
    torch.save(content, tmp_path / "model.pt")
    with pytest.raises(InputError, match=f"model.pt.*{message}"):
        load_checkpoint(tmp_path / "model.pt")


def test_a_missing_tensor_is_named(tmp_path, iresnet):
    state = iresnet.state_dict()
    del state["layer2.1.conv1.weight"]
    torch.save(state, tmp_path / "model.pt")
    with pytest.raises(InputError, match=r"1 missing \(first: layer2.1.conv1.weight"):
        load_checkpoint(tmp_path / "model.pt")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_file_cut_anywhere_is_refused(tmp_path, zipped):
    path = tmp_path / "model.pt"
    torch.save(network("small", width=1).state_dict(), path, _use_new_zipfile_serialization=zipped)
    whole = path.read_bytes()
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="incomplete"):
            load_checkpoint(path)
