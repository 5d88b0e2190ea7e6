""" "MagFace: A Universal Representation for Face Recognition and Quality Assessment" (CVPR 2021)."""

import math
from typing import Annotated, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from fairtrain.losses.base import Comparison, MarginLoss
from fairtrain.losses.margins import turned
from fairtrain.registry import LOSSES

Norm = Annotated[float, Field(gt=0, le=1e4)]
Margin = Annotated[float, Field(ge=0, le=1.5)]
PUBLISHED_NORMS, PUBLISHED_SIZE = (10.0, 110.0), 512


@LOSSES.register("magface")
class MagFace(MarginLoss):
    """An angular margin that grows with an embedding's norm, and a reward for a large norm."""

    class Settings(MarginLoss.Settings):
        margins: tuple[Margin, Margin] = (0.45, 0.8)
        """The margins at the two ends of `norms`, in radians."""
        norms: tuple[Norm, Norm] | None = None
        """l_a and u_a. By default 10 and 110, times √(D/512) if embeddings have under 100 values."""
        weight: float = Field(35.0, ge=0, le=1e4)
        """λ_g, the weight of the regulariser."""

        @model_validator(mode="after")
        def _ordered(self) -> Self:
            if self.margins[0] > self.margins[1] or (self.norms and self.norms[0] >= self.norms[1]):
                raise ValueError("margins and norms must each be a low end and then a high one")
            return self

    settings: Settings
    trains_norms = True

    def __init__(self, settings: Settings, embedding_size: int, identities: int) -> None:
        super().__init__(settings, embedding_size, identities)
        # After BatchNorm a norm starts near √D, and below l_a it would get no gradient.
        factor = math.sqrt(embedding_size / PUBLISHED_SIZE) if embedding_size < 100 else 1
        self.low, self.high = settings.norms or (factor * end for end in PUBLISHED_NORMS)

    def targets(self, comparison: Comparison) -> Tensor:
        (least, most), cosines_B = self.settings.margins, comparison.cosines
        shares_B = (comparison.norms.clamp(self.low, self.high) - self.low) / (self.high - self.low)
        return torch.where(cosines_B > 0, turned(cosines_B, least + (most - least) * shares_B), cosines_B)

    def regulariser(self, embeddings_BD: Tensor) -> Tensor:
        norms_B = embeddings_BD.norm(dim=1).clamp(self.low, self.high)
        return self.settings.weight * (norms_B / self.high**2 + 1 / norms_B).mean()
