import os
import subprocess
import sys

import onnxruntime
import pytest
import torch

from fairtrain.errors import InputError
from fairtrain.models import build_model
from fairtrain.models.checkpoints import load_checkpoint
from fairtrain.models.export import export_onnx, export_state_dict
from fairtrain.models.hub import import_timm
from fairtrain.registry import MODELS

IMAGES = torch.rand(3, 3, 32, 32, generator=torch.Generator().manual_seed(0)) * 2 - 1
NETWORKS = {
    "convolutional": {"architecture": "test_resnet", "stage": 3, "pool": 3, "head_channels": 8},
    "transformer": {"architecture": "test_vit", "stage": 3},
    "channels last": {"architecture": "test_mambaout", "stage": 2},
    "without intermediates": {"architecture": "legacy_seresnet18", "stage": 2},
    "mobilefacenet": {"name": "mobilefacenet", "width": 1, "blocks": [1, 1, 2, 1]},
    "iresnet": {"name": "iresnet18"},
}


def network(name="timm", **settings):
    torch.manual_seed(0)
    own = {"pretrained": False} if name == "timm" else {}
    return build_model(MODELS.settings(name, **{"input_size": 32, "embedding_size": 8} | own | settings))


@pytest.mark.parametrize("frozen", [2, "all"])
@pytest.mark.parametrize("kind", NETWORKS)
def test_frozen_stages_stay_as_they_are_and_the_rest_carries_on_from_them(kind, frozen):
    model = network(**NETWORKS[kind], frozen_stages=frozen).train()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    hidden = model.encode_frozen(IMAGES)
    assert model.is_divided and not hidden.requires_grad
    assert model.encode_trained(hidden).requires_grad == (frozen != "all")
    model(IMAGES).square().sum().backward()
    torch.optim.SGD(model.parameters(), 0.1, weight_decay=0.1).step()
    assert torch.equal(model.encode_frozen(IMAGES), hidden)
    assert any(not torch.equal(value, before[name]) for name, value in model.state_dict().items())
    torch.testing.assert_close(model.eval().embed_frozen(hidden), model(IMAGES))


def test_layers_that_need_more_than_the_frozen_output_are_still_frozen_and_trained():
    model = network(architecture="eva02_tiny_patch14_224", input_size=28, stage=2, frozen_stages=1)
    assert not model.is_divided  # each block also takes rotary positions
    trained = {
        name.split(".")[2] for name, each in model.backbone.named_parameters("b") if each.requires_grad
    }
    assert trained == {"1", "2"}


@pytest.mark.parametrize("kind", [kind for kind in NETWORKS if kind != "iresnet"])
def test_what_is_exported_is_scored_again(tmp_path, kind):
    model = network(**NETWORKS[kind], frozen_stages=1)
    model(IMAGES)
    expected = model.eval()(IMAGES).detach()
    export_state_dict(model, tmp_path / "model.pt")
    torch.testing.assert_close(load_checkpoint(tmp_path / "model.pt")(IMAGES), expected)
    if kind in ("convolutional", "transformer", "mobilefacenet"):
        export_onnx(model, tmp_path / "model.onnx")
        (raw,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"images": IMAGES.numpy()})
        for found in torch.from_numpy(raw), load_checkpoint(tmp_path / "model.onnx")(IMAGES):
            assert (found - expected).norm() < 1e-4 * expected.norm()


def test_a_layer_that_is_replaced_is_the_one_that_runs():
    model = network("iresnet18", frozen_stages=1).eval()
    before, model.prelu = model(IMAGES), torch.nn.Tanh()
    assert not torch.allclose(model(IMAGES), before)


def test_mobilefacenet_has_the_names_of_arcface_torch(tmp_path):
    model = build_model(MODELS.settings("mobilefacenet")).eval()
    assert sum(each.numel() for each in model.parameters()) == 2_059_520
    assert model.state_dict()["layers.3.layers.3.layers.1.layers.0.weight"].shape == (128, 1, 3, 3)
    torch.save(dict(model.state_dict()), tmp_path / "mbf.pt")
    assert load_checkpoint(tmp_path / "mbf.pt").settings == model.settings


def test_pretrained_weights_give_timms_own_features_with_its_normalisation(pretrained):
    ours = network(architecture=pretrained, pretrained=True, stage=2).eval()
    theirs = import_timm().create_model(
        "resnet50", pretrained_cfg_overlay={"file": str(ours.settings.pretrained)}, pretrained=True
    )
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    maps = theirs.eval().forward_intermediates(((IMAGES + 1) / 2 - mean) / std, intermediates_only=True)
    torch.testing.assert_close(ours.encode(IMAGES), maps[2])


def test_offline_and_uncached_is_a_clear_error(tmp_path):
    program = "from fairtrain.models.hub import download; download('resnet18.a1_in1k')"
    variables = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    error = subprocess.run(
        [sys.executable, "-c", program], env=variables, capture_output=True, text=True
    ).stderr
    assert "InputError: The pretrained weights of resnet18.a1_in1k are not on this machine" in error


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architecture": "resnet8"}, 'Did you mean "resnet18"'),
        ({"architecture": "resnet18.a9"}, "no such weights. Choose from: resnet18.a1_in1k"),
        ({"architecture": "hf-hub:some/one"}, "which timm does not have"),
        ({"architecture": "test_resnet", "stage": 5}, "has the stages 0 to 4"),
        ({"architecture": "test_resnet", "stage": 1, "frozen_stages": 3}, "has 2 stages"),
        ({"architecture": "test_resnet", "pretrained": __file__}, "cannot build test_resnet from"),
        ({"architecture": "test_vit", "input_size": 8}, "for images of side 8"),
        (
            {"architecture": "test_resnet", "stage": 0, "input_size": 512, "embedding_size": 512},
            "Raise model.pool",
        ),
    ],
)
def test_a_network_that_cannot_be_built_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        network(**settings)
