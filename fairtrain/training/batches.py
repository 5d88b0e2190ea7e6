"""An epoch's batches. They depend on the seed and the data alone, and not on the method or the workers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fairtrain import distributed
from fairtrain.data.faceset import FaceSet
from fairtrain.data.sampling import draw_epoch
from fairtrain.data.views import FIRST_AUGMENTED, Views
from fairtrain.frozen import FrozenOutput, has_frozen_output
from fairtrain.methods.base import Batch
from fairtrain.models.base import Model
from fairtrain.randomness import stream
from fairtrain.training.settings import TrainSettings


def epoch_batches(
    faces: FaceSet,
    settings: TrainSettings,
    model: Model,
    device: torch.device,
    seed: int,
    epoch: int,
    first_step: int,
) -> Iterator[list[Batch]]:
    """For each remaining step, this worker's share of the global batch, in `settings.accumulate` parts."""
    steps, parts = settings.steps_per_epoch(len(faces)), settings.accumulate
    used, shape = steps * settings.batch_size, (steps, distributed.workers(), parts, -1)

    def mine(values: np.ndarray) -> np.ndarray:
        share = values.reshape(shape)[first_step:, distributed.rank()]
        return share.reshape(-1, share.shape[-1])

    order = mine(draw_epoch(faces, settings.sampler, used, stream(seed, "order", epoch)))
    views = Views(settings.views if settings.augmentations else 0, settings.flip, settings.augmentations)
    drawn_anew = {} if views.augmented else settings.augmentations
    flips = stream(seed, "flips", epoch).random(used) < settings.flip
    picks = stream(seed, "views", epoch).integers(len(views), size=used)
    chosen = mine(np.where(picks < FIRST_AUGMENTED, flips, picks))
    labels = torch.from_numpy(faces.labels[order]).to(device)

    def load(numbers: slice) -> Iterator[Tensor]:
        return views.load(faces, list(order[numbers]), list(chosen[numbers]), model.input_size, device)

    def draws(number: int, name: str, count: int) -> np.ndarray:
        step, part = divmod(number, parts)
        numbers = stream(seed, f"augment_{name}", epoch, first_step + step).random(
            (settings.batch_size, count)
        )
        return numbers.reshape(*shape[1:], count)[distributed.rank(), part]

    def augmented() -> Iterator[Batch]:
        for number, images in enumerate(load(slice(None))):
            if drawn_anew:
                from fairtrain.data.augmentation import augment  # kornia is slow to import

                images = augment(images, drawn_anew, partial(draws, number))
            yield Batch.of(images, labels[number])

    def pixels(number: int) -> Tensor:
        return next(load(slice(number, number + 1)))

    def kept() -> Iterator[Batch]:
        output = FrozenOutput(model, faces, device, views)
        for number, own in enumerate(labels):
            yield Batch(own, partial(pixels, number), partial(output.take, order[number], chosen[number]))

    source = kept() if has_frozen_output(model) and not drawn_anew else augmented()
    return map(list, zip(*[source] * parts, strict=True))
