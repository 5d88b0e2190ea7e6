""" "AdaFace: Quality Adaptive Margin for Face Recognition" (CVPR 2022)."""

import math

import torch
from pydantic import Field
from torch import Tensor

from fairtrain import distributed
from fairtrain.losses.base import Comparison, MarginLoss
from fairtrain.losses.head import Negatives
from fairtrain.registry import LOSSES

EDGE = 1e-3


def _clamped(cosines: Tensor) -> Tensor:
    return cosines.clamp(EDGE - 1, 1 - EDGE)


def _quality(norms_B: Tensor) -> Tensor:
    return norms_B.detach().clamp(EDGE, 100)


@LOSSES.register("adaface")
class AdaFace(MarginLoss):
    """Moves from ArcFace's margin to CosFace's and beyond as an embedding's norm, its quality, rises."""

    class Settings(MarginLoss.Settings):
        margin: float = Field(0.4, ge=0, le=1.5)
        """m."""
        concentration: float = Field(0.333, ge=0, le=10)
        """h, the factor on a norm's z-score. With 0 the loss is CosFace."""
        rate: float = Field(0.01, gt=0, le=1)
        """The weight of a batch in the running mean and deviation of norms. Raise it for a short run."""

    settings: Settings
    norm_mean: Tensor
    norm_std: Tensor

    def __init__(self, settings: Settings, embedding_size: int, identities: int) -> None:
        super().__init__(settings, embedding_size, identities)
        self.register_buffer("norm_mean", torch.tensor(20.0))
        self.register_buffer("norm_std", torch.tensor(100.0))

    def observe(self, embeddings_BD: Tensor, labels_B: Tensor) -> None:
        norms = distributed.concatenate(_quality(embeddings_BD.norm(dim=1)))
        self.track(self.norm_mean, norms.mean(), self.settings.rate)
        if len(norms) > 1:
            self.track(self.norm_std, norms.std(), self.settings.rate)

    def negatives(self, embeddings_BD: Tensor, labels_B: Tensor) -> Negatives:
        return Negatives(_clamped)

    def targets(self, comparison: Comparison) -> Tensor:
        scores_B = (_quality(comparison.norms) - self.norm_mean) / (self.norm_std + EDGE)
        shifts_B = self.settings.margin * (self.settings.concentration * scores_B).clamp(-1, 1)
        angles_B = (_clamped(comparison.cosines).acos() - shifts_B).clamp(EDGE, math.pi - EDGE)
        return angles_B.cos() - self.settings.margin - shifts_B
