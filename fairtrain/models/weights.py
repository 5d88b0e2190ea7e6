"""Reading the weights in a checkpoint file, ours or another code base's, under our layers' names."""

import pickle
import struct
import zipfile
from collections import OrderedDict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fairtrain.errors import InputError
from fairtrain.models.adaface import from_adaface, is_adaface
from fairtrain.models.pixels import Channels, Pixels

METADATA_KEY = "fairtrain"
_WRAPPERS = ("state_dict_backbone", "state_dict")
# MixFairFace saves its encoder's own head, which it neither trains nor uses, and its prototypes.
_UNUSED_BY_MIXFAIR = ("encoder.bn2.", "encoder.fc.", "encoder.features.", "product.")
# What `torch.load` raises depends on the byte at which a wrong or damaged file stops making sense.
_LOAD_ERRORS = (
    pickle.UnpicklingError,
    struct.error,
    RuntimeError,
    EOFError,
    LookupError,
    ValueError,
    OSError,
)


@dataclass(frozen=True)
class Weights:
    path: Path
    tensors: dict[str, Tensor]
    settings: dict[str, Any] | None
    """The model's settings, if we exported the file."""
    channels: Channels = "rgb"
    """The order that the file's own weights take. `tensors` are always for RGB."""

    @property
    def pixels(self) -> Pixels:
        black, white = self.tensors["pixel_range"].tolist() if "pixel_range" in self.tensors else (-1.0, 1.0)
        return Pixels(self.channels, (black, white))

    def part(self, prefix: str, inside: bool) -> "Weights":
        """The tensors whose names have the prefix, which is removed, or all the others."""
        keys = [key for key in self.tensors if key.startswith(prefix) == inside]
        return replace(self, tensors={key.removeprefix(prefix): self.tensors[key] for key in keys})

    def load_into(self, network: nn.Module, description: str) -> None:
        """Load them, or say how they differ from what the network holds."""
        wanted = network.state_dict()
        wanted.pop("pixel_range", None)
        missing = [
            key for key in wanted if key not in self.tensors and not key.endswith("num_batches_tracked")
        ]
        extra = [key for key in self.tensors if key not in wanted and not hasattr(network, key)]
        reshaped = [
            f"{key} is {tuple(tensor.shape)} where {tuple(wanted[key].shape)} is needed"
            for key, tensor in self.tensors.items()
            if key in wanted and tensor.shape != wanted[key].shape
        ]
        problems = [
            f"{len(keys)} {kind} (first: {keys[0]})"
            for kind, keys in (("missing", missing), ("unexpected", extra), ("of another shape", reshaped))
            if keys
        ]
        if problems:
            raise InputError(f"{self.path} does not fit {description}. Tensors: {'; '.join(problems)}.")
        network.load_state_dict(self.tensors)


def read_weights(path: Path) -> Weights:
    """The network's tensors in a file, read without running any code that it holds."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    try:
        with torch.serialization.safe_globals(_stand_ins(path)):
            content = torch.load(path, map_location="cpu", weights_only=True)
        if isinstance(content, _Ignored):
            raise pickle.UnpicklingError
    except _LOAD_ERRORS as error:
        raise InputError(
            f"{path} is not a PyTorch checkpoint of plain tensors. It may be incomplete, of another "
            "format, or a pickled model, which is never loaded: save its state_dict() instead."
        ) from error
    if isinstance(content, dict):
        content = next((content[key] for key in _WRAPPERS if key in content), content)
    if not _is_state_dict(content) or not content:
        raise InputError(f"{path} holds neither a state dict nor an entry named {' or '.join(_WRAPPERS)}.")
    tensors = {key.removeprefix("module."): tensor for key, tensor in content.items()}
    if adaface := is_adaface(tensors):
        tensors = from_adaface(tensors)
    if "encoder.conv1.weight" in tensors and "mid.2.weight" in tensors:
        tensors = {
            key.removeprefix("encoder."): tensor
            for key, tensor in tensors.items()
            if not key.startswith(_UNUSED_BY_MIXFAIR)
        }
        tensors["pixel_range"] = torch.tensor([0.0, 1.0])
    for key, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise InputError(f"{path}: {key} holds NaN or infinite values.")
    settings = getattr(content, "_metadata", {}).get(METADATA_KEY)
    return Weights(path, tensors, settings, "bgr" if adaface else "rgb")


class _Ignored:
    """Takes the place of an object beside the weights, such as one of Lightning's callbacks."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _stand_ins(path: Path) -> list[Any]:
    """For each class or function that the file names, something that does nothing."""
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else []
    return [(OrderedDict if name.endswith("AttributeDict") else _Ignored, name) for name in names]


def _is_state_dict(content: object) -> bool:
    return isinstance(content, dict) and all(
        isinstance(key, str) and isinstance(value, Tensor) for key, value in content.items()
    )
