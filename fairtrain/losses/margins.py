"""Normalised softmax, CosFace and ArcFace."""

import math

import torch
from pydantic import Field
from torch import Tensor

from fairtrain.losses.base import MarginLoss
from fairtrain.registry import LOSSES


@LOSSES.register("normsoftmax")
class NormSoftmax(MarginLoss):
    """Softmax over scaled cosines, with no margin."""

    def margin(self, cosines_B: Tensor) -> Tensor:
        return cosines_B


@LOSSES.register("cosface")
class CosFace(MarginLoss):
    """A margin taken from the target's cosine."""

    class Settings(MarginLoss.Settings):
        margin: float = Field(0.35, ge=0, le=2)
        """m, subtracted from the target's cosine. Both papers use 0.35."""

    settings: Settings

    def margin(self, cosines_B: Tensor) -> Tensor:
        return cosines_B - self.settings.margin


@LOSSES.register("arcface")
class ArcFace(MarginLoss):
    """A margin added to the target's angle."""

    class Settings(MarginLoss.Settings):
        margin: float = Field(0.4, ge=0, le=1.5)
        """m, in radians, added to the target's angle. INV-REG uses 0.4."""

    settings: Settings

    def margin(self, cosines_B: Tensor) -> Tensor:
        m = self.settings.margin
        sines_B = (1 - cosines_B.square()).clamp_min(1e-12).sqrt()  # the root's slope is infinite at 0
        turned_B = cosines_B * math.cos(m) - sines_B * math.sin(m)
        # Past θ + m = π the cosine would rise again, so a straight line takes over.
        return torch.where(cosines_B > math.cos(math.pi - m), turned_B, cosines_B - m * math.sin(m))
