"""A ready network from a checkpoint file alone."""

import math
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from torch import nn

from fairtrain.errors import InputError
from fairtrain.methods.suppression import Suppressed
from fairtrain.models.iresnet import BLOCKS
from fairtrain.models.weights import Weights, read_weights
from fairtrain.registry import MODELS


def load_checkpoint(path: Path | str) -> nn.Module:
    """The network in an arcface_torch, InvReg or MixFairFace checkpoint, or in one that we exported.

    It is on the CPU in evaluation mode, and takes RGB in [-1, 1] whatever scaling it was trained with.
    """
    weights = read_weights(Path(path))
    try:
        settings = MODELS.settings(**(weights.settings or _iresnet_settings(weights)))
    except (InputError, ValidationError) as error:
        raise InputError(f"{path}: {error}") from error
    model = MODELS[settings.name](settings)
    # An exported PASS network has its model's keys unprefixed, beside the generator's.
    layer = weights.tensors.get("generator.0.weight")
    if layer is None:
        weights.load_into(model, settings.name)
        return model.eval()
    generator = nn.Sequential(nn.Linear(model.embedding_size, len(layer)), nn.PReLU(len(layer)))
    weights.part("generator.", inside=False).load_into(model, settings.name)
    weights.part("generator.", inside=True).load_into(generator, "PASS's generator")
    return Suppressed(model, generator).eval()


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
