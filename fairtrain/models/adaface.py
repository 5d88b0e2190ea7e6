"""AdaFace's checkpoints under our iResNet's names. In evaluation mode the two networks are the same."""

import re

import torch
from torch import Tensor, nn

_ENDS = {
    "input_layer.0": "conv1",
    "input_layer.1": "bn1",
    "input_layer.2": "prelu",
    "output_layer.0": "bn2",
    "output_layer.3": "fc",
    "output_layer.4": "features",
}
_RESIDUAL = ("bn1", "conv1", "bn2", "prelu", "conv2", "bn3")
_IN_BLOCK = re.compile(r"body\.(\d+)\.(res|shortcut)_layer\.([0-5])")


def is_adaface(tensors: dict[str, Tensor]) -> bool:
    return any(key.removeprefix("model.") == "input_layer.0.weight" for key in tensors)


def from_adaface(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The network's tensors, for RGB. Names that fit no iResNet are left for the loader to refuse."""
    own = {key.removeprefix("model."): value for key, value in tensors.items() if not key.startswith("head.")}
    blocks = [found for key in own if (found := _IN_BLOCK.match(key))]
    starts = sorted({0, *(int(found[1]) for found in blocks if found[2] == "shortcut")})

    def rename(layer: str) -> str:
        if not (found := _IN_BLOCK.fullmatch(layer)):
            return _ENDS.get(layer, layer)
        block, place = int(found[1]), int(found[3])
        stage = sum(start <= block for start in starts)
        inner = _RESIDUAL[place] if found[2] == "res" else f"downsample.{place}"
        return f"layer{stage}.{block - starts[stage - 1]}.{inner}"

    renamed = {
        f"{rename(key.rpartition('.')[0])}.{key.rpartition('.')[2]}": value for key, value in own.items()
    }
    renamed["conv1.weight"] = renamed["conv1.weight"].flip(1)
    # Its first shortcut only takes every second pixel, and its last BatchNorm has no scale or shift.
    norm = nn.BatchNorm2d(width := len(renamed["conv1.weight"]))
    neutral = norm.state_dict(prefix="layer1.0.downsample.1.")
    neutral["layer1.0.downsample.1.running_var"] -= norm.eps
    neutral["layer1.0.downsample.0.weight"] = torch.eye(width)[:, :, None, None]
    if (bias := renamed.get("fc.bias")) is not None:
        neutral |= {"features.weight": torch.ones_like(bias), "features.bias": torch.zeros_like(bias)}
    return {**neutral, **renamed}
