"""A ready network from a checkpoint file alone."""

import math
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import nn

from fairtrain.errors import InputError
from fairtrain.methods.suppression import Suppressed
from fairtrain.models.iresnet import BLOCKS
from fairtrain.models.onnx import OnnxNetwork, is_onnx
from fairtrain.models.pixels import Channels, Converted, Pixels, Range
from fairtrain.models.weights import Weights, read_weights
from fairtrain.registry import MODELS


def load_checkpoint(
    path: Path | str,
    input_size: int | None = None,
    channels: Channels | None = None,
    pixel_range: Range | None = None,
) -> nn.Module:
    """The network in an ONNX file, or a checkpoint of ours, arcface_torch, AdaFace, InvReg or MixFairFace.

    It is on the CPU in evaluation mode, and takes RGB in [-1, 1] whatever it was trained with. The other
    arguments say what that was, where the file's kind would mislead.
    """
    path = Path(path)
    network: Any
    if path.is_file() and is_onnx(path):
        network = OnnxNetwork(path, input_size)
        return Converted(network, network.pixels.corrected(channels, pixel_range), Pixels()).eval()
    weights = read_weights(path)
    network, pixels = _network(weights, input_size), weights.pixels.corrected(channels, pixel_range)
    network.pixels = weights.pixels
    return (network if pixels == weights.pixels else Converted(network, pixels, weights.pixels)).eval()


def describe_input(network: Any) -> dict[str, Any]:
    """What the weights of a network from `load_checkpoint` are given."""
    pixels = network.pixels
    return {"input_size": network.input_size, "channels": pixels.channels, "pixel_range": pixels.range}


def _network(weights: Weights, input_size: int | None) -> nn.Module:
    try:
        implied = (
            _mobilefacenet_settings if "conv_sep.layers.0.weight" in weights.tensors else _iresnet_settings
        )
        values: dict[str, Any] = (weights.settings or implied(weights)) | (
            {"input_size": input_size} if input_size else {}
        )
        settings = MODELS.settings(**values)
        model = MODELS[settings.name](settings)
    except (InputError, ValidationError) as error:
        raise InputError(f"{weights.path}: {error}") from error
    description = f"{settings.name} with an input size of {settings.input_size}"
    # An exported PASS network has its model's keys unprefixed, beside the generator's.
    layer = weights.tensors.get("generator.0.weight")
    if layer is None:
        weights.load_into(model, description)
        return model
    generator = nn.Sequential(nn.Linear(model.embedding_size, len(layer)), nn.PReLU(len(layer)))
    weights.part("generator.", inside=False).load_into(model, description)
    weights.part("generator.", inside=True).load_into(generator, "PASS's generator")
    return Suppressed(model, generator)


def _mobilefacenet_settings(weights: Weights) -> dict[str, Any]:
    tensors = weights.tensors
    ends = [tensors.get(f"features.layers.{key}.weight") for key in ("0.layers.0", "2")]
    if ends[0] is None or ends[1] is None:
        raise InputError("these are not the whole weights of a MobileFaceNet: its last layers are missing.")
    blocks = [
        len(
            {
                key.split(".")[3]
                for key in tensors
                if key.startswith(f"layers.{place}.") and key.count(".") > 6
            }
        )
        for place in (1, 3, 5, 7)
    ]
    return {
        "name": "mobilefacenet",
        "width": tensors["conv_sep.layers.0.weight"].shape[1] // 128,
        "blocks": [blocks[0] or 1, *blocks[1:]],
        "embedding_size": len(ends[1]),
        "input_size": 16 * ends[0].shape[-1],
    }


def _iresnet_settings(weights: Weights) -> dict[str, Any]:
    """The settings that the names and shapes of the tensors imply."""
    tensors = weights.tensors
    blocks = tuple(
        len({key.split(".")[1] for key in tensors if key.startswith(f"layer{stage}.")})
        for stage in range(1, 5)
    )
    names = {shape: name for name, shape in BLOCKS.items()}
    head = "debias" if "mid.2.weight" in tensors else "standard"
    linear = tensors.get("mid.2.weight", tensors.get("fc.weight"))
    if blocks not in names or linear is None or linear.ndim != 2:
        found = f"stages of {blocks} blocks" if any(blocks) else f"keys such as {next(iter(tensors))}"
        raise InputError(
            f"these are not the whole weights of any of {', '.join(BLOCKS)}. The file has {found}."
        )
    size, width = linear.shape
    return {
        "name": names[blocks],
        "head": head,
        "embedding_size": size,
        "input_size": 16 * math.isqrt(width // 512),
    }
