"""The two contrastive objectives of partition learning, on one batch.

Shapes: N images, D projection size, C identities, K subsets, L ordered pairs of one identity.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fairtrain.methods.invreg.symmetric import Symmetric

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
        # Powers of two are several times faster than those of e.
        self.negatives = Symmetric(units_ND / (temperature * math.log(2)), units_ND)
        self.positives_L = self.negatives.at(positives.rows, positives.columns) * math.log(2)
        self.positive_mass_N = positives.sum(self.positives_L.exp())
        for _, strip in self.negatives.strips():
            strip.exp2_()
        self.negatives.clear(positives.rows, positives.columns)

    def mass(self, shares_KN: Tensor, reweighting_KN: Tensor) -> Tensor:
        """Σ_j w_ijk exp(a_ij), for each subset k and image i."""
        return (self.positive_mass_N + reweighting_KN * self.negatives.times(shares_KN)).clamp_min(FLOOR)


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
        self.attraction_N = positives.sum(self.kernel.positives_L) / positives.counts
        self.irm = Kernel(units_ND, positives, irm_temperature) if penalty == "irmv1" else None
        if self.irm:
            self.moments = Symmetric(units_ND / irm_temperature, units_ND)
            for (_, strip), (_, factors) in zip(
                self.moments.strips(), self.irm.negatives.strips(), strict=True
            ):
                strip.mul_(factors)

    def terms(self, logits_CK: Tensor) -> Terms:
        positives = self.positives
        shares_KN = logits_CK.index_select(0, positives.labels).T.softmax(0)
        # An identity's images have equal shares, so its negatives hold the total less its own. That
        # difference needs double precision once a subset is nearly empty.
        precise_KN = shares_KN.double()
        others_KN = (precise_KN.sum(1, keepdim=True) - positives.sizes * precise_KN).clamp_min(FLOOR)
        reweighting_KN = ((len(positives.labels) - positives.sizes) / others_KN).to(shares_KN.dtype)
        weights_KN = shares_KN * positives.anchors
        weights_KN = weights_KN / weights_KN.sum(1, keepdim=True).clamp_min(FLOOR)

        losses_KN = self.kernel.mass(shares_KN, reweighting_KN).log() - self.attraction_N
        losses_K = (weights_KN * losses_KN).sum(1)
        penalty = self._irmv1(self.irm, shares_KN, reweighting_KN, weights_KN) if self.irm else losses_K.var()
        balance_K = shares_KN.mean(1).clamp_min(FLOOR)
        return Terms(losses_K.mean(), penalty, -(balance_K * balance_K.log()).sum())

    def _irmv1(self, kernel: Kernel, shares_KN: Tensor, reweighting_KN: Tensor, weights_KN: Tensor) -> Tensor:
        """The squared gradient by one dummy scale for each column of the similarities."""
        rows, logits_L = self.positives.rows, kernel.positives_L
        relative_KN = weights_KN / kernel.mass(shares_KN, reweighting_KN)
        from_negatives_KN = shares_KN * self.moments.times(relative_KN * reweighting_KN)
        wanted_KL = (weights_KN / self.positives.counts).index_select(1, rows)
        from_positives_KL = logits_L * (logits_L.exp() * relative_KN.index_select(1, rows) - wanted_KL)
        return (
            from_negatives_KN.index_add(1, self.positives.columns, from_positives_KL).square().sum(1).mean()
        )
