"""CIFP: "Consistent Instance False Positive Improves Fairness in Face Recognition" (CVPR 2021)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fairtrain import distributed
from fairtrain.losses.base import Comparison, MarginLoss
from fairtrain.losses.head import Mining
from fairtrain.losses.margins import ArcFace, CosFace
from fairtrain.registry import LOSSES


class Cifp(MarginLoss):
    """Widens each image's margin by its false positives at one threshold for the global batch."""

    def mining(self, batch_size: int) -> Mining:
        # The threshold's rank is at most the global batch size. Mining that many, whatever the rank
        # turns out to be, keeps shapes fixed and spares a GPU from reporting it to the host.
        return Mining(batch_size * distributed.workers(), below_target=True)

    def targets(self, comparison: Comparison) -> Tensor:
        hard_H, rows_H = comparison.hard_cosines, comparison.hard_rows
        margins_B = self.margin(comparison.cosines)
        fixed_B = self._to_fixed_prototypes(comparison.directions, comparison.labels)
        fixed_H = self._to_fixed_prototypes(
            comparison.directions.index_select(0, rows_H), comparison.hard_identities
        )
        values_H = torch.where(margins_B.detach()[rows_H] > hard_H, hard_H, fixed_H)
        false_positives_H = (hard_H > self._threshold(comparison)) & (values_H != 0)
        return margins_B - (1 + fixed_B) * comparison.mean_by_row(values_H.square(), false_positives_H)

    def _threshold(self, comparison: Comparison) -> Tensor:
        """The cosine that 1 in C − 1 of all workers' eligible rivals reach."""
        rivals = max(1, len(self.prototypes) - 1)
        eligible = distributed.total(len(comparison.labels) * rivals - comparison.left_out)
        place = ((eligible - 1) // rivals).clamp_min(0)  # ⌈eligible / rivals⌉, counted from 0
        ranked = distributed.concatenate(comparison.hard_cosines).sort(descending=True).values
        return ranked.gather(0, place[None])

    def _to_fixed_prototypes(self, directions: Tensor, identities: Tensor) -> Tensor:
        """Cosines whose gradient reaches the embeddings only."""
        units = normalize(self.prototypes.detach().index_select(0, identities))
        return (directions * units).sum(1).clamp(-1, 1)


@LOSSES.register("cifp_cosface")
class CifpCosFace(Cifp, CosFace):
    """CosFace with CIFP's false-positive penalty."""


@LOSSES.register("cifp_arcface")
class CifpArcFace(Cifp, ArcFace):
    """ArcFace with CIFP's false-positive penalty."""
