"""Learning one partition from frozen embeddings.

Shapes: M images in the set, N in a batch, C identities, D embedding size, K subsets.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fairtrain.errors import DivergedError, InputError
from fairtrain.methods.adam import Adam
from fairtrain.methods.invreg.objective import PartitionBatch, Positives, contrastive_loss
from fairtrain.methods.invreg.settings import InvRegSettings
from fairtrain.methods.invreg.start import principal_start
from fairtrain.randomness import initialising

PROJECTION_RATES = (0.2, 0.2, 0.02, 0.02, 0.002)
PARTITION_RATES = tuple(0.5 * 0.2 ** (epoch // 3) for epoch in range(15))
HIDDEN_SIZE, PROJECTION_SIZE = 512, 128  # for any embedding size: a narrower layer finds worse partitions
LEAST_STEPS = 20  # an epoch repeats a small set until it has this many
CHUNK = 65_536  # images projected at once


def check_learnable(labels_M: np.ndarray) -> None:
    if np.count_nonzero(np.bincount(labels_M) > 1) < 2:
        raise InputError("Learning a partition needs at least two identities with two or more images each.")


class Twos:
    """Batches made of twos: two images of one identity, so that every image has a positive."""

    def __init__(self, labels_M: np.ndarray, size: int, random: np.random.Generator, device: torch.device):
        self.labels, self.random, self.device = labels_M, random, device
        counts = np.bincount(labels_M)
        places = np.arange(len(labels_M)) - np.repeat(counts.cumsum() - counts, counts)
        self._paired = places < np.repeat(counts - counts % 2, counts)  # in the order of the labels
        self._size = min(size // 2, int(self._paired.sum()) // 2)

    def epoch(self) -> Iterator[tuple[Tensor, Positives]]:
        steps = 0
        while steps < LEAST_STEPS:
            order = np.argsort(self.labels + self.random.random(len(self.labels)) / 2)
            twos = self.random.permutation(order[self._paired].reshape(-1, 2))
            for rows in twos[: len(twos) // self._size * self._size].reshape(-1, 2 * self._size):
                steps += 1
                positives = Positives(self.labels[rows], self.device)
                if positives.usable:
                    yield torch.from_numpy(rows), positives


def minimise(
    parameters: Iterable[Tensor], rates: Sequence[float], epoch: Callable[[], Iterable[Tensor]]
) -> float:
    """Adam on the losses that `epoch` yields, once for each rate. Returns the last epoch's mean loss."""
    optimiser = Adam(parameters)
    losses: list[Tensor] = []
    for rate in rates:
        latest = []
        for loss in epoch():
            optimiser.descend(loss, rate)
            latest.append(loss.detach())
        losses = latest or losses
    return torch.stack(losses).mean().item()


def _project(embeddings_MD: Tensor, twos: Twos) -> Tensor:
    """Train a new projection, and return its normalised output for every image."""
    with initialising(twos.random):
        layers = nn.Linear(embeddings_MD.shape[1], HIDDEN_SIZE), nn.Linear(HIDDEN_SIZE, PROJECTION_SIZE)
        for layer in layers:
            nn.init.xavier_normal_(layer.weight, gain=2)
            nn.init.zeros_(layer.bias)
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1]).to(twos.device)

    def project(embeddings_ND: Tensor) -> Tensor:
        return network(normalize(embeddings_ND.to(twos.device, torch.float32, non_blocking=True)))

    minimise(
        network.parameters(),
        PROJECTION_RATES,
        lambda: (
            contrastive_loss(project(embeddings_MD[rows]), positives) for rows, positives in twos.epoch()
        ),
    )
    units = torch.empty(len(embeddings_MD), PROJECTION_SIZE, device=embeddings_MD.device)
    with torch.no_grad():
        for embeddings_ND, part in zip(embeddings_MD.split(CHUNK), units.split(CHUNK), strict=True):
            part.copy_(normalize(project(embeddings_ND)))
    return units


def fit_partition(
    start_CK: Tensor, epoch: Callable[[], Iterable[PartitionBatch]], weight: float
) -> tuple[Tensor, float]:
    """The soft partition's final logits, and its objective."""
    logits_CK = start_CK.clone().requires_grad_()
    objective = minimise(
        [logits_CK], PARTITION_RATES, lambda: (batch.terms(logits_CK).objective(weight) for batch in epoch())
    )
    return logits_CK.detach(), objective


@torch.enable_grad()
def learn_partition(
    embeddings_MD: Tensor,
    labels_M: np.ndarray,
    settings: InvRegSettings,
    random: np.random.Generator,
    earlier: Iterable[Tensor] = (),
    device: torch.device | str = "cpu",
) -> tuple[Tensor, float]:
    """Each identity's subset (on `device`), and the objective J that was reached. Lower is more uneven.

    Labels count from 0. The embeddings may stay on the CPU. The principal start avoids `earlier` partitions.
    """
    check_learnable(labels_M)
    if len(labels_M) != len(embeddings_MD):
        raise InputError(f"There are {len(embeddings_MD)} embeddings but {len(labels_M)} labels.")
    twos = Twos(labels_M, settings.partition_batch_size, random, torch.device(device))
    units = _project(embeddings_MD.detach(), twos)
    if not units.sum().isfinite():
        raise DivergedError("The embeddings from which a partition is learned are not finite.")
    if settings.start == "principal":
        start_CK = principal_start(units, labels_M, settings.subsets, earlier)
    else:
        start_CK = torch.from_numpy(
            random.standard_normal((labels_M.max() + 1, settings.subsets), np.float32)
        )

    def epoch() -> Iterator[PartitionBatch]:
        for rows, positives in twos.epoch():
            yield PartitionBatch(
                units[rows].to(device, non_blocking=True), positives, settings.partition_penalty
            )

    logits_CK, objective = fit_partition(start_CK.to(device), epoch, settings.partition_weight)
    return logits_CK.argmax(1), objective
