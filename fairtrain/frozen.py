"""The output of a network's frozen layers for a set of faces, computed once and shared between processes.

An image's values are divided by a power of two and rounded to float16, whether or not there is room to keep
them. So the cache's state has no say in a result.
"""

import os
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.cache import cached, digest, make_room, room_for
from fairtrain.data.faceset import FaceSet
from fairtrain.data.loading import batches, inference_batch_size
from fairtrain.errors import InputError
from fairtrain.models.staged import StagedModel

KIND = "frozen"
LIMIT_VARIABLE, DEFAULT_LIMIT_GB = "FAIRTRAIN_FROZEN_GB", 16
LEAST_PART, MOST_PARTS = 256, 64  # images in a file, and files for a set. Each holds a descriptor open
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

    def __init__(self, network: Any, faces: FaceSet, device: torch.device) -> None:
        self.model, self.faces, self.device = _staged(network), faces, device
        self._part = max(LEAST_PART, -(-len(faces) // MOST_PARTS))
        self._views: dict[bool, list[np.ndarray] | None] = {}

    def take(self, indices: np.ndarray, mirrored: np.ndarray) -> Tensor:
        """The float32 output for those images, each mirrored or not."""
        views = {mirror: self._view(mirror) for mirror in set(mirrored.tolist())}
        if None in views.values():
            packed = self._compute(indices, mirrored)
        else:
            places = zip(mirrored.tolist(), *np.divmod(indices, self._part), strict=True)
            packed = np.stack([views[mirror][part][row] for mirror, part, row in places])  # type: ignore[index]
        rows = torch.from_numpy(packed).to(self.device, non_blocking=True)
        values = rows[:, 1:].float().mul_(rows[:, :1].float().exp2())
        return values.unflatten(1, self._sample.shape[1:])

    @cached_property
    def _sample(self) -> Tensor:
        """The output for a fixed image, which stands for the code and the settings that make it."""
        size = self.model.input_size
        return self._encode(torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0)) * 2 - 1)

    @cached_property
    def _key(self) -> str:
        weights = [
            tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
            for module in self.model.frozen_modules()
            for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False))
        ]
        return digest(self.faces.fingerprint, self._sample.cpu().numpy(), self._part, *weights)

    def _view(self, mirror: bool) -> list[np.ndarray] | None:
        if mirror not in self._views:
            self._views[mirror] = self._keep(mirror)
        return self._views[mirror]

    def _keep(self, mirror: bool) -> list[np.ndarray] | None:
        """The parts of the set, mapped from the cache. None if there is no room for them."""
        image_bytes = 2 * (1 + self._sample.numel())
        limit = room_for(KIND, _limit_bytes())
        if 3 * len(self.faces) * image_bytes > limit:  # both views of the set, and some room for others
            return None

        def part(start: int) -> np.ndarray:
            indices = np.arange(start, min(start + self._part, len(self.faces)))

            def build() -> dict[str, np.ndarray]:
                make_room(KIND, limit - len(indices) * image_bytes)
                return {"rows": self._compute(indices, np.full(len(indices), mirror))}

            return cached(KIND, digest(self._key, mirror, start), build)["rows"]

        starts = range(0, len(self.faces), self._part)
        try:
            # Processes that start together take the parts in different orders, and so divide the work.
            parts = {start: part(start) for start in np.random.default_rng().permutation(starts).tolist()}
        except InputError as error:
            if not isinstance(error.__cause__, OSError):
                raise
            return None
        return [parts[start] for start in starts]

    def _compute(self, indices: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
        """A float16 row for each image: its exponent, and then its values."""
        size = self.model.input_size
        step = inference_batch_size(size, self.device)
        cuts = range(step, len(indices), step)
        packed = torch.empty(len(indices), 1 + self._sample.numel(), dtype=torch.float16)
        images = batches(self.faces, np.split(indices, cuts), size, self.device, np.split(mirrored, cuts))
        for rows, batch in zip(packed.split(step), images, strict=True):
            values = self._encode(batch).flatten(1)
            exponents = (values.abs().amax(1, keepdim=True).frexp().exponent - TOP_EXPONENT).clamp_min(-100)
            rows[:, :1], rows[:, 1:] = exponents, values * torch.exp2(-exponents)
        return packed.numpy()

    @torch.no_grad()
    def _encode(self, images: Tensor) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            return self.model.encode_frozen(images.to(self.device, memory_format=torch.channels_last))


def _limit_bytes() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GB
    try:
        return int(float(text) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(f'{LIMIT_VARIABLE} is "{text}", and must be a number of gigabytes.') from None
