"""Normalised softmax, CosFace and ArcFace."""

import math

import torch
from pydantic import Field
from torch import Tensor

from fairtrain.losses.base import MarginLoss
from fairtrain.registry import LOSSES


def turned(cosines_B: Tensor, margins: Tensor | float) -> Tensor:
    """cos(θ + m). It takes no arccos, whose slope at ±1 is infinite."""
    sines_B = (1 - cosines_B.square()).clamp_min(1e-12).sqrt()  # so is the root's at 0
    cosine, sine = _cos_and_sin(margins)
    return cosines_B * cosine - sines_B * sine


def _cos_and_sin(angles: Tensor | float) -> tuple[Tensor | float, Tensor | float]:
    return (
        (angles.cos(), angles.sin()) if isinstance(angles, Tensor) else (math.cos(angles), math.sin(angles))
    )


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
        return self.with_margin(cosines_B, self.settings.margin)

    def with_margin(self, cosines_B: Tensor, margins: Tensor | float) -> Tensor:
        return cosines_B - margins


@LOSSES.register("arcface")
class ArcFace(MarginLoss):
    """A margin added to the target's angle."""

    class Settings(MarginLoss.Settings):
        margin: float = Field(0.4, ge=0, le=1.5)
        """m, in radians, added to the target's angle. INV-REG uses 0.4."""

    settings: Settings

    def margin(self, cosines_B: Tensor) -> Tensor:
        return self.with_margin(cosines_B, self.settings.margin)

    def with_margin(self, cosines_B: Tensor, margins: Tensor | float) -> Tensor:
        cosine, sine = _cos_and_sin(margins)
        # Past θ + m = π the cosine would rise again, so a straight line takes over.
        return torch.where(cosines_B > -cosine, turned(cosines_B, margins), cosines_B - margins * sine)
