"""Models that are scored as they are: a file of weights in any format, or files of embeddings."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BeforeValidator, Field
from torch import Tensor, nn

from fairtrain.data.alignment import ALIGNED_SIZE
from fairtrain.data.faceset import FaceSet
from fairtrain.data.splits import Splits
from fairtrain.errors import InputError, suggest
from fairtrain.models.build import build_model
from fairtrain.models.checkpoints import load_checkpoint
from fairtrain.models.pixels import Channels, Range
from fairtrain.randomness import initialising, stream
from fairtrain.registry import MODELS, ComponentSettings
from fairtrain.settings import InputPath

CHECKPOINT, EMBEDDINGS = "checkpoint", "embeddings"


@MODELS.register(CHECKPOINT)
class Checkpoint:
    """A finished network, which its file describes. `weights` with `train.epochs: 0` chooses this model."""

    class Settings(ComponentSettings):
        weights: InputPath
        """An ONNX file, or a checkpoint of ours, arcface_torch, AdaFace, InvReg or MixFairFace."""
        input_size: int | None = Field(None, ge=8, le=1024)
        """Side of the input, in pixels. By default the file says."""
        channels: Channels | None = None
        """The colour order that the weights were trained on. By default `rgb`, or AdaFace's `bgr`."""
        pixel_range: Range | None = None
        """The values of black and white that they were trained on. By default the file's kind says."""


@MODELS.register(EMBEDDINGS)
class Embeddings(nn.Module):
    """Embeddings that were computed elsewhere. Setting `embeddings` chooses this model."""

    class Settings(ComponentSettings):
        embeddings: Annotated[
            dict[str, InputPath],
            BeforeValidator(lambda value: value if isinstance(value, dict) else {"test": value}),
        ]
        """By set, a `.npy` matrix with a row for each image, in order. A bare path is `test`'s."""

    input_size = ALIGNED_SIZE  # of the faces in figures

    def __init__(self, settings: Settings, splits: Splits, names: Collection[str]) -> None:
        """Checks the files of the named sets."""
        super().__init__()
        known, files = splits.origins(), embedding_files(settings, splits)
        for name in files.keys() - known.values():
            raise InputError(f'model.embeddings names the set "{name}". {suggest(name, known.values())}')
        self._files: dict[FaceSet, Path] = {}
        for name in names:
            faces = splits.named(name)
            if known[name] not in files:
                raise InputError(f"model.embeddings.{known[name]} is needed, to score the {name} set.")
            self._files[faces] = files[known[name]]
        widths = {self._matrix(faces).shape[1] for faces in self._files}
        if len(widths) > 1:
            raise InputError(
                f"model.embeddings has files of the widths {sorted(widths)}, so of several models."
            )

    def embed_set(
        self, faces: FaceSet, device: torch.device, mirrors: Collection[bool]
    ) -> Mapping[bool, Tensor]:
        matrix, rows = self._matrix(faces), np.arange(len(faces)) if faces.rows is None else faces.rows
        values = torch.from_numpy(matrix[rows].astype(np.float32))
        if len(bad := (~values.isfinite().all(1) | ~values.any(1)).nonzero()):
            raise InputError(
                f"{self._files[faces]}: row {rows[int(bad[0])] + 1:,} is not finite, or is all 0."
            )
        return dict.fromkeys(mirrors, values)

    def _matrix(self, faces: FaceSet) -> np.ndarray:
        path = self._files[faces]
        matrix = read_matrix(path)
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiu" or len(matrix) != len(faces.images):
            raise InputError(
                f"{path} holds {matrix.dtype} of shape {matrix.shape}. It needs a row of numbers for each of "
                f"the {len(faces.images):,} images of {faces.source}, in their order."
            )
        return matrix


def read_matrix(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(
            f"{path} is not a complete .npy file of numbers, as numpy.save writes ({error})."
        ) from error


def embedding_files(settings: Any, splits: Splits) -> dict[str, Path]:
    """By the set that is read. A lone file for a test split is that of the whole source."""
    files = dict(settings.embeddings)
    return {splits.origins()["test"]: files["test"]} if files.keys() == {"test"} else files


def is_untrained(settings: Any) -> bool:
    """Whether a model that is only scored has random weights. A plugin may load its own."""
    ours = MODELS.is_built_in(settings.name)
    return ours and settings.name not in (CHECKPOINT, EMBEDDINGS) and not settings.weights


def open_finished(settings: Any, splits: Splits, names: Collection[str], seed: int = 0) -> nn.Module:
    """What scores the named sets for a row that trains nothing, on the CPU and in evaluation mode."""
    if settings.name == EMBEDDINGS:
        return Embeddings(settings, splits, names)
    if settings.name == CHECKPOINT:
        return load_checkpoint(settings.weights, settings.input_size, settings.channels, settings.pixel_range)
    with initialising(stream(seed, "model")):
        return build_model(settings).eval()
