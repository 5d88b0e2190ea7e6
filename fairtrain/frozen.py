"""The output of a network's frozen layers for a set of faces, computed once and shared between processes.

An image's values are divided by a power of two and rounded to float16, whether or not there is room to keep
them. So the cache's state has no say in a result.
"""

import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.cache import UnwritableCacheError, cached, digest, make_room, room_for
from fairtrain.data.faceset import FaceSet
from fairtrain.data.loading import inference_batch_size
from fairtrain.data.views import Views
from fairtrain.errors import InputError
from fairtrain.models.staged import StagedModel

KIND = "frozen"
LIMIT_VARIABLE, DEFAULT_LIMIT_GB = "FAIRTRAIN_FROZEN_GB", 16
LEAST_PART, MOST_PARTS = 256, 128  # images in a file, and files for all views. Each holds a descriptor open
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
        """The output for a fixed image, which stands for the code and the settings that make it."""
        size = self.model.input_size
        return self._encode(torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0)) * 2 - 1)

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
        return digest(self.faces.fingerprint, _packed(self._sample), self._part, *weights)

    def _keep(self, view: int) -> dict[int, np.ndarray]:
        """By number, the parts of the set that there is room for, mapped from the cache."""
        share = _room() // (len(self.views) + 2)  # the validation and test sets need room too
        count = min(len(self.faces), share // (2 * self._width))
        numbers = -(-count // self._part) if count == len(self.faces) else count // self._part
        parts = {}
        # Processes that start together take the parts in different orders, and so divide the work.
        for number in np.random.default_rng().permutation(numbers).tolist():
            indices = np.arange(number * self._part, min((number + 1) * self._part, len(self.faces)))
            compute = partial(self._compute, indices, np.full(len(indices), view))
            key = digest(self._key, self.views.key(view), number)
            if (kept := keep(key, 2 * self._width * len(indices), compute)) is not None:
                parts[number] = kept
        return parts

    def _compute(self, indices: np.ndarray, views: np.ndarray) -> np.ndarray:
        size = self.model.input_size
        cuts = range(0, len(indices), inference_batch_size(size, self.device))[1:]
        images = self.views.load(
            self.faces, np.split(indices, cuts), np.split(views, cuts), size, self.device
        )
        return np.concatenate([_packed(self._encode(batch)) for batch in images])

    @torch.no_grad()
    def _encode(self, images: Tensor) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            return self.model.encode_frozen(images.to(self.device, memory_format=torch.channels_last))


def _packed(output: Tensor) -> np.ndarray:
    """A float16 row for each image: its exponent, and then its values, channels-last."""
    values = output.movedim(1, -1).flatten(1)
    exponents = (values.abs().amax(1, keepdim=True).frexp().exponent - TOP_EXPONENT).clamp_min(-100)
    return torch.cat([exponents, values * torch.exp2(-exponents)], 1).half().cpu().numpy()


def keep(key: str, size: int, compute: Callable[[], np.ndarray]) -> np.ndarray | None:
    """An array of that many bytes, mapped from the cache. None if it cannot be kept there."""

    def build() -> dict[str, np.ndarray]:
        make_room(KIND, _room() - size)
        return {"rows": compute()}

    try:
        return cached(KIND, key, build)["rows"] if size <= _room() else None
    except UnwritableCacheError:
        return None


def _room() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GB
    try:
        return room_for(KIND, max(0, int(float(text) * 1e9)))
    except (ValueError, OverflowError):
        raise InputError(f'{LIMIT_VARIABLE} is "{text}", and must be a number of gigabytes.') from None
