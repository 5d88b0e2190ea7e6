"""The output of a network's frozen layers for a set of faces, computed once and shared between processes.

An image's values are divided by a power of two and rounded to float16, whether or not there is room to keep
them. So the cache's state has no say in a result.
"""

from contextvars import ContextVar
from functools import cache, cached_property, partial
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.cache import digest, kept
from fairtrain.data.faceset import FaceSet
from fairtrain.data.loading import batches, inference_batch_size
from fairtrain.data.views import Views
from fairtrain.models.staged import StagedModel

LEAST_PART, MOST_PARTS = 256, 128  # images in a file, and files for all views. Each holds a descriptor open
AFTER_FROZEN = {"weights", "pretrained", "embedding_size", "head", "head_channels", "dropout", "drop_path"}
model_code: ContextVar[str] = ContextVar("model_code", default="")
"""A hash of the model's code, where the caller has one. Without it, edits show only in a sample's output."""
MOST_BATCH = 64
TOP_EXPONENT = 15  # float16's largest


def has_frozen_output(network: Any) -> bool:
    """Whether the network begins with frozen layers, and can carry on from their output."""
    model = _staged(network)
    if not (isinstance(model, StagedModel) and model.is_divided and hasattr(network, "embed_frozen")):
        return False
    return not any(
        module.training or any(weights.requires_grad for weights in module.parameters(recurse=False))
        for module in model.frozen_modules()
    )


def _staged(network: Any) -> Any:
    return network if isinstance(network, StagedModel) else getattr(network, "model", None)


class FrozenOutput:
    """For the frozen weights as they are now."""

    def __init__(self, network: Any, faces: FaceSet, device: torch.device, views: Views) -> None:
        self.model, self.faces, self.device, self.views = _staged(network), faces, device, views
        self._part = max(LEAST_PART, -(-len(faces) // max(1, MOST_PARTS // max(8, len(views)))))
        self._parts: dict[int, dict[int, np.ndarray]] = {}

    def take(self, indices: np.ndarray, views: np.ndarray) -> Tensor:
        """The float32 output for those images, each in the view that is given for it."""
        values = np.empty((len(indices), self._width - 1), np.float16)
        exponents, missing = np.empty((len(indices), 1), np.float32), []
        for place, (index, view) in enumerate(zip(indices.tolist(), views.tolist(), strict=True)):
            if view not in self._parts:
                self._parts[view] = self._keep(view)
            if (part := self._parts[view].get(index // self._part)) is None:
                missing.append(place)
            else:
                row = part[index % self._part]
                exponents[place], values[place] = row[0], row[1:]
        if missing:
            exponents[missing], values[missing] = np.hsplit(
                self._compute(indices[missing], views[missing]), [1]
            )
        rows, powers = (
            torch.from_numpy(each).to(self.device, non_blocking=True) for each in (values, exponents)
        )
        return (
            rows.float()
            .mul_(powers.exp2())
            .unflatten(1, self._sample.movedim(1, -1).shape[1:])
            .movedim(-1, 1)
        )

    @cached_property
    def _sample(self) -> Tensor:
        """The output for the set's first image, which stands for the code that makes it."""
        return self._encode(next(batches(self.faces, [np.zeros(1, int)], self.model.input_size, self.device)))

    @property
    def _width(self) -> int:
        return 1 + self._sample.numel()

    @cached_property
    def _key(self) -> str:
        weights = [
            tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
            for module in self.model.frozen_modules()
            for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False))
        ]
        settings = self.model.settings.model_dump(exclude=AFTER_FROZEN)
        code = model_code.get(), _versions(), _packed(self._sample)
        return digest(self.faces.fingerprint, self._part, settings, *code, *weights)

    def _keep(self, view: int) -> dict[int, np.ndarray]:
        """By number, the parts of the set that there is room for, mapped from the cache."""
        parts, full = {}, False
        # Processes that start together take the parts in different orders, and so divide the work.
        for number in np.random.default_rng().permutation(-(-len(self.faces) // self._part)).tolist():
            indices = np.arange(number * self._part, min((number + 1) * self._part, len(self.faces)))
            compute = None if full else partial(self._compute, indices, np.full(len(indices), view))
            key = digest(self._key, self.views.key(view), number)
            if (part := kept(key, 2 * self._width * len(indices), compute)) is None:
                full = True
            else:
                parts[number] = part
        return parts

    def _compute(self, indices: np.ndarray, views: np.ndarray) -> np.ndarray:
        size = self.model.input_size
        step = min(MOST_BATCH, inference_batch_size(size, self.device))
        # Kernels round by the batch's size, so a short batch is filled up.
        batched = (list(np.resize(each, (-(-len(each) // step), step))) for each in (indices, views))
        images = self.views.load(self.faces, next(batched), next(batched), size, self.device)
        return np.concatenate([_packed(self._encode(batch)) for batch in images])[: len(indices)]

    @torch.no_grad()
    def _encode(self, images: Tensor) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            return self.model.encode_frozen(images.to(self.device, memory_format=torch.channels_last))


@cache
def _versions() -> list[str]:
    return [version(name) for name in ("torch", "timm", "kornia", "pillow")]


def _packed(output: Tensor) -> np.ndarray:
    """A float16 row for each image: its exponent, and then its values, channels-last."""
    values = output.movedim(1, -1).flatten(1)
    exponents = (values.abs().amax(1, keepdim=True).frexp().exponent - TOP_EXPONENT).clamp_min(-100)
    return torch.cat([exponents, values * torch.exp2(-exponents)], 1).half().cpu().numpy()
