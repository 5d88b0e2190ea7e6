import json

import pytest
import torch
from torch.nn import functional

from fairtrain.models import build_model
from fairtrain.registry import MODELS
from tests.goldens import golden


def shapes_only(name, **settings):
    with torch.device("meta"):
        return build_model(MODELS.settings(name, **settings))


def count(parameters):
    return sum(parameter.numel() for parameter in parameters)


@pytest.mark.golden
@pytest.mark.parametrize("path", golden("backbones"), ids=lambda path: path.stem)
def test_parameter_counts(path):
    for name, want in json.loads(path.read_text()).items():
        if name.startswith("mixfair_"):
            model = shapes_only(name.removeprefix("mixfair_"), head="debias")
            head = count(model.mid.parameters())
            assert {"encoder": count(model.parameters()) - head, "debias_layer": head} == want
            assert all(parameter.requires_grad for parameter in model.parameters())
        else:
            parameters = list(shapes_only(name).parameters())
            trainable = count(parameter for parameter in parameters if parameter.requires_grad)
            assert {"parameters": count(parameters), "trainable": trainable} == want


@pytest.mark.parametrize("depth", [18, 34, 50, 100])
def test_keys_are_arcface_torchs(outside_data, depth):
    want = json.loads(
        (outside_data / f"formats/checkpoint_keys/arcface_torch_iresnet{depth}.json").read_text()
    )
    assert {
        key: list(value.shape) for key, value in shapes_only(f"iresnet{depth}").state_dict().items()
    } == want


def test_forward_is_the_published_order_of_layers():
    torch.manual_seed(0)
    model = build_model(MODELS.settings("iresnet18", input_size=24)).eval()
    state = model.state_dict()
    for value in state.values():
        if value.ndim == 1:
            value.uniform_(0.2, 0.5)

    def norm(x, name):
        return functional.batch_norm(
            x, *(state[f"{name}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        )

    def conv(x, name, stride=1, padding=1):
        return functional.conv2d(x, state[f"{name}.weight"], None, stride, padding)

    images = torch.rand(2, 3, 24, 24)
    x = functional.prelu(norm(conv(images, "conv1"), "bn1"), state["prelu.weight"])
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        first = block.endswith("0")
        y = norm(conv(norm(x, f"{block}.bn1"), f"{block}.conv1"), f"{block}.bn2")
        y = norm(
            conv(functional.prelu(y, state[f"{block}.prelu.weight"]), f"{block}.conv2", 1 + first),
            f"{block}.bn3",
        )
        x = y + (norm(conv(x, f"{block}.downsample.0", 2, 0), f"{block}.downsample.1") if first else x)
    want = norm(
        functional.linear(norm(x, "bn2").flatten(1), state["fc.weight"], state["fc.bias"]), "features"
    )
    got = model(images.contiguous(memory_format=torch.channels_last))
    assert (got - want).abs().max() < 1e-4 * want.abs().max()


@pytest.mark.parametrize("head", ["standard", "debias"])
def test_the_head_stays_in_float32_under_mixed_precision(head):
    model = build_model(MODELS.settings("iresnet18", input_size=16, embedding_size=8, head=head))
    with torch.autocast("cpu", torch.bfloat16):
        features = model.encode(torch.rand(4, 3, 16, 16))
        embeddings = model.project(features)
    embeddings[0].sum().backward()
    assert (features.dtype, embeddings.dtype, embeddings.shape) == (torch.bfloat16, torch.float32, (4, 8))
    assert model.conv1.weight.grad.isfinite().all()
