"""Other people's finished models, and the pixels that they are given."""

import argparse
import re

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper

from fairtrain.errors import InputError
from fairtrain.models import build_model
from fairtrain.models.checkpoints import describe_input, load_checkpoint
from fairtrain.registry import MODELS

IMAGES = torch.rand(3, 3, 16, 16, generator=torch.Generator().manual_seed(0)) * 2 - 1
RAW = (IMAGES + 1) * 127.5


def write_onnx(path, shape, names=("a", "b"), kind=TensorProto.FLOAT, outputs=("flat",)):
    """A graph that returns the very pixels that it is given."""
    nodes = [
        helper.make_node("Cast", ["pixels"], ["cast"], names[0], to=TensorProto.FLOAT),
        helper.make_node("Flatten", ["cast"], ["flat"], names[1]),
        helper.make_node("ReduceL2", ["flat"], ["norm"], axes=[1]),
    ]
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    graph = helper.make_graph(nodes, "echo", [helper.make_tensor_value_info("pixels", kind, shape)], results)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


@pytest.mark.parametrize(
    ("graph", "options", "expected"),
    [
        ({"shape": ["n", 3, 16, 16]}, {}, IMAGES),
        ({"shape": [2, 3, 16, 16], "outputs": ("norm", "flat")}, {}, IMAGES),
        ({"shape": [1, 16, 16, 3]}, {}, IMAGES.permute(0, 2, 3, 1)),
        ({"shape": ["n", 3, 16, 12]}, {}, IMAGES[..., 2:14]),
        ({"shape": ["n", 3, "h", "w"]}, {"input_size": 16}, IMAGES),
        ({"shape": ["n", 3, 16, 16], "kind": TensorProto.UINT8}, {}, RAW.round()),
        ({"shape": ["n", 3, 16, 16], "names": ("_minusscalar0", "_mulscalar0")}, {}, RAW),
        ({"shape": ["n", 3, 16, 16], "names": ("Sub_0", "Mul_1")}, {"pixel_range": (0, 1)}, RAW / 255),
        ({"shape": ["n", 3, 16, 16]}, {"channels": "bgr"}, IMAGES.flip(1)),
    ],
)
def test_an_onnx_graph_gets_the_pixels_that_it_wants(tmp_path, graph, options, expected):
    network = load_checkpoint(write_onnx(tmp_path / "model.onnx", **graph), **options)
    torch.testing.assert_close(network(IMAGES), expected.flatten(1), atol=1e-4, rtol=1e-5)
    assert describe_input(network).items() >= (options | {"input_size": 16}).items()


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ({"shape": ["n", 512]}, {}, "one batch of colour images"),
        ({"shape": ["n", 1, 16, 16]}, {}, "fails on a batch"),
        ({"shape": ["n", 3, 16, 16], "outputs": ("cast", "flat")}, {}, "one embedding for each image"),
        ({"shape": ["n", 3, 16, 16]}, {"input_size": 112}, "takes 16x16 pixels"),
        ({"shape": ["n", 3, 16, 16]}, {"pixel_range": (1, 0)}, "black and of white"),
    ],
)
def test_an_onnx_graph_that_is_no_face_model_is_refused(tmp_path, graph, options, message):
    with pytest.raises(InputError, match=message):
        load_checkpoint(write_onnx(tmp_path / "model.onnx", **graph), **options)


@pytest.mark.parametrize("length", [0, 40])
def test_an_onnx_file_that_is_cut_short_is_refused(tmp_path, length):
    path = write_onnx(tmp_path / "model.onnx", ["n", 3, 16, 16])
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"model\.onnx"):
        load_checkpoint(path)


@pytest.fixture(scope="module")
def adaface(tmp_path_factory):
    """A Lightning file with AdaFace's names, and its network as a function of BGR images."""
    torch.manual_seed(0)
    model = build_model(MODELS.settings("iresnet18", input_size=16, embedding_size=8))
    model.layer1[0].downsample = torch.nn.MaxPool2d(1, 2)
    model.features = torch.nn.BatchNorm1d(8, affine=False)
    model(torch.randn(16, 3, 16, 16))
    ends = {"conv1": "input_layer.0", "bn1": "input_layer.1", "prelu": "input_layer.2"}
    ends |= {"bn2": "output_layer.0", "fc": "output_layer.3", "features": "output_layer.4"}
    inner = {
        name: f"res_layer.{n}" for n, name in enumerate(["bn1", "conv1", "bn2", "prelu", "conv2", "bn3"])
    }
    state = {"head.kernel": torch.ones(8, 5), "head.batch_mean": torch.ones(1)}
    for key, value in model.state_dict().items():
        if found := re.fullmatch(r"layer(\d)\.(\d)\.(\w+)\.(.*)", key):
            block = 2 * (int(found[1]) - 1) + int(found[2])
            state[f"model.body.{block}.{inner.get(found[3], 'shortcut_layer')}.{found[4]}"] = value
        else:
            state[f"model.{ends[key.split('.')[0]]}.{key.split('.')[1]}"] = value
    path = tmp_path_factory.mktemp("adaface") / "adaface.ckpt"
    beside = {"callbacks": {argparse.ArgumentParser: {}}, "hyper_parameters": argparse.Namespace(m=0.4)}
    torch.save({"state_dict": state, "epoch": 25, **beside}, path)
    return path, model.eval()


@pytest.mark.parametrize(
    ("options", "seen"),
    [({}, IMAGES.flip(1)), ({"channels": "rgb"}, IMAGES), ({"pixel_range": (0, 1)}, RAW.flip(1) / 255)],
)
def test_an_adaface_checkpoint_gives_its_own_embeddings(adaface, options, seen):
    path, theirs = adaface
    network = load_checkpoint(path, **options)
    np.testing.assert_allclose(
        network(IMAGES).detach(), expected := theirs(seen).detach(), atol=1e-4 * expected.abs().max()
    )
    assert describe_input(network) == {"input_size": 16, "channels": "bgr", "pixel_range": (-1, 1)} | options


def test_nothing_that_a_checkpoint_names_is_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return np.savetxt, (str(tmp_path / "touched"), [1])

    model = build_model(MODELS.settings("mobilefacenet", input_size=16))
    torch.save({"state_dict": model.state_dict(), "extra": Touches()}, tmp_path / "model.ckpt")
    assert load_checkpoint(tmp_path / "model.ckpt").input_size == 16
    assert not (tmp_path / "touched").exists()
