""" "ElasticFace: Elastic Margin Loss for Deep Face Recognition" (CVPR Workshops 2022)."""

import torch
from pydantic import Field
from torch import Tensor

from fairtrain.losses.base import MarginLoss
from fairtrain.losses.margins import turned
from fairtrain.registry import LOSSES


class ElasticFace(MarginLoss):
    class Settings(MarginLoss.Settings):
        margin: float
        deviation: float = Field(0.05, ge=0, le=1)
        """σ of each image's margin. The paper's "+" variants have 0.0175 for ArcFace and 0.02 for CosFace."""
        plus: bool = False
        """The "+" variant, in which the images furthest from their prototypes get the largest draws."""

    settings: Settings

    def draw(self, cosines_B: Tensor) -> Tensor:
        """A margin for each image. The trainer seeds torch's generator for each step and worker."""
        margins_B = self.settings.margin + self.settings.deviation * torch.randn_like(cosines_B)
        if not self.settings.plus:
            return margins_B
        return margins_B.scatter(0, cosines_B.argsort(descending=True), margins_B.sort().values)


@LOSSES.register("elastic_arcface")
class ElasticArcFace(ElasticFace):
    """ArcFace with a margin drawn afresh for each image."""

    class Settings(ElasticFace.Settings):
        margin: float = Field(0.5, ge=0, le=1.5)
        """The mean margin, in radians."""

    def margin(self, cosines_B: Tensor) -> Tensor:
        return turned(cosines_B, self.draw(cosines_B))


@LOSSES.register("elastic_cosface")
class ElasticCosFace(ElasticFace):
    """CosFace with a margin drawn afresh for each image."""

    class Settings(ElasticFace.Settings):
        margin: float = Field(0.35, ge=0, le=2)
        """The mean margin."""

    def margin(self, cosines_B: Tensor) -> Tensor:
        return cosines_B - self.draw(cosines_B)
