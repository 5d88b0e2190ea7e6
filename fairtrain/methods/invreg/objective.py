"""The two contrastive objectives of partition learning, on one batch.

Shapes: N images, A anchors (images with a positive), K subsets, L ordered pairs of one identity.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

TEMPERATURE = 0.3
IRM_TEMPERATURE = 0.5
FLOOR = 1e-12


class Positives:
    """Which images of a batch show one identity. Listing those few pairs saves N×N masks."""

    def __init__(self, labels_N: np.ndarray, device: torch.device) -> None:
        order = np.argsort(labels_N, kind="stable")
        starts = np.searchsorted(labels_N[order], labels_N)
        sizes = np.searchsorted(labels_N[order], labels_N, side="right") - starts
        rows = np.repeat(np.arange(len(labels_N)), sizes)
        columns = order[np.arange(len(rows)) + np.repeat(starts - sizes.cumsum() + sizes, sizes)]
        distinct = rows != columns
        self.usable = 1 < sizes.max() < len(labels_N)
        """Whether the batch has an anchor and a second identity."""
        self.labels, self.sizes, self.rows, self.columns = (
            torch.from_numpy(values).to(device, non_blocking=True)
            for values in (labels_N, sizes, rows[distinct], columns[distinct])
        )
        self.anchors = self.sizes > 1
        self.counts = (self.sizes - 1).clamp_min(1)

    def sum(self, values_L: Tensor) -> Tensor:
        """For each image, the sum over its positives."""
        return values_L.new_zeros(len(self.labels)).index_add(0, self.rows, values_L)


def contrastive_loss(
    projections_ND: Tensor, positives: Positives, temperature: float = TEMPERATURE
) -> Tensor:
    """The supervised contrastive loss that trains the projection."""
    units_ND = normalize(projections_ND)
    logits_NN = (units_ND / temperature) @ units_ND.T
    logits_NN.diagonal().fill_(-1e4)
    log_shares_L = logits_NN.log_softmax(1)[positives.rows, positives.columns]
    return -(positives.sum(log_shares_L) / positives.counts).sum() / positives.anchors.sum()


class Terms(NamedTuple):
    mean_loss: Tensor
    penalty: Tensor
    entropy: Tensor

    def objective(self, weight: float) -> Tensor:
        """J, which partition learning minimises."""
        return -(self.mean_loss + weight * self.penalty) - self.entropy


class Kernel:
    """exp(similarity) within a batch. It is constant, so weighting the negatives is one matrix product."""

    def __init__(self, units_ND: Tensor, positives: Positives, temperature: float) -> None:
        self.scaled_ND = units_ND / temperature
        self.negatives_NN = self.scaled_ND @ units_ND.T
        self.positives_L = self.negatives_NN[positives.rows, positives.columns]
        self.positive_mass_N1 = positives.sum(self.positives_L.exp())[:, None]
        self.negatives_NN.exp_().fill_diagonal_(0)
        self.negatives_NN.view(-1).index_fill_(0, positives.rows * len(units_ND) + positives.columns, 0)

    def mass(self, shares_NK: Tensor, reweighting_NK: Tensor) -> Tensor:
        """Σ_j w_ijk exp(a_ij), for each image i and subset k."""
        return (self.positive_mass_N1 + reweighting_NK * (self.negatives_NN @ shares_NK)).clamp_min(FLOOR)


class PartitionBatch:
    """A batch of frozen, normalised projections, on which soft partitions can be scored."""

    def __init__(
        self,
        units_ND: Tensor,
        positives: Positives,
        penalty: str,
        temperature: float = TEMPERATURE,
        irm_temperature: float = IRM_TEMPERATURE,
    ) -> None:
        self.positives = positives
        self.kernel = Kernel(units_ND, positives, temperature)
        self.attraction_N1 = (positives.sum(self.kernel.positives_L) / positives.counts)[:, None]
        self.irm = Kernel(units_ND, positives, irm_temperature) if penalty == "irmv1" else None
        if self.irm:
            self.irm_moments_NN = (self.irm.scaled_ND @ units_ND.T).mul_(self.irm.negatives_NN)

    def terms(self, logits_CK: Tensor) -> Terms:
        positives = self.positives
        shares_NK = logits_CK.index_select(0, positives.labels).softmax(1)
        # An identity's images have equal shares, so its negatives hold the total less its own. That
        # difference needs double precision once a subset is nearly empty.
        precise_NK, sizes_N1 = shares_NK.double(), positives.sizes[:, None]
        others_NK = (precise_NK.sum(0) - sizes_N1 * precise_NK).clamp_min(FLOOR)
        reweighting_NK = ((len(shares_NK) - sizes_N1) / others_NK).to(shares_NK.dtype)
        weights_NK = shares_NK * positives.anchors[:, None]
        weights_NK = weights_NK / weights_NK.sum(0).clamp_min(FLOOR)

        losses_NK = self.kernel.mass(shares_NK, reweighting_NK).log() - self.attraction_N1
        losses_K = (weights_NK * losses_NK).sum(0)
        penalty = self._irmv1(self.irm, shares_NK, reweighting_NK, weights_NK) if self.irm else losses_K.var()
        balance_K = shares_NK.mean(0).clamp_min(FLOOR)
        return Terms(losses_K.mean(), penalty, -(balance_K * balance_K.log()).sum())

    def _irmv1(self, kernel: Kernel, shares_NK: Tensor, reweighting_NK: Tensor, weights_NK: Tensor) -> Tensor:
        """The squared gradient by one dummy scale for each column of the similarities."""
        rows, columns, logits_L1 = self.positives.rows, self.positives.columns, kernel.positives_L[:, None]
        relative_NK = weights_NK / kernel.mass(shares_NK, reweighting_NK)
        gradients_NK = shares_NK * (self.irm_moments_NN @ (relative_NK * reweighting_NK))  # it is symmetric
        wanted_NK = weights_NK / self.positives.counts[:, None]
        pulls_LK = logits_L1 * (
            logits_L1.exp() * relative_NK.index_select(0, rows) - wanted_NK.index_select(0, rows)
        )
        return gradients_NK.index_add(0, columns, pulls_LK).square().sum(0).mean()
