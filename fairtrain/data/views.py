"""Numbered versions of each image that never change, so that what is computed from them can be kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fairtrain.data.faceset import FaceSet
from fairtrain.data.loading import batches
from fairtrain.randomness import stream

PLAIN, MIRRORED, FIRST_AUGMENTED = 0, 1, 2


@dataclass(frozen=True)
class Views:
    """An image, its mirror image, and `augmented` more. Those are drawn by the image's place in its set."""

    augmented: int = 0
    flip: float = 0
    chances: Mapping[str, float] = field(default_factory=dict)

    def __len__(self) -> int:
        return FIRST_AUGMENTED + self.augmented

    def key(self, view: int) -> tuple[object, ...]:
        """What shapes that view."""
        return (view,) if view < FIRST_AUGMENTED else (view, self.flip, dict(self.chances))

    def load(
        self,
        faces: FaceSet,
        index_batches: Sequence[np.ndarray],
        view_batches: Sequence[np.ndarray],
        size: int,
        device: torch.device,
    ) -> Iterator[Tensor]:
        """`batches`, with each image in the view that is given for it."""
        mirrored = [views == MIRRORED for views in view_batches]
        loaded = batches(faces, index_batches, size, device, mirrored)
        for images, indices, views in zip(loaded, index_batches, view_batches, strict=True):
            if len(rows := np.flatnonzero(views >= FIRST_AUGMENTED)):
                images[rows] = self._augment(images[rows], indices[rows], views[rows])
            yield images

    def _augment(self, images: Tensor, indices: np.ndarray, views: np.ndarray) -> Tensor:
        from fairtrain.data.augmentation import augment  # kornia is slow to import

        def draws(name: str, count: int) -> np.ndarray:
            places = zip(views.tolist(), indices.tolist(), strict=True)
            return np.stack([stream(0, f"view_{name}", *place).random(count) for place in places])

        return augment(images, {**self.chances, "flip": self.flip}, draws)
