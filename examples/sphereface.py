"""A loss in one file: SphereFace's multiplicative angular margin."""

import math

from pydantic import Field
from torch import Tensor

from fairtrain.losses import LOSSES, MarginLoss


@LOSSES.register("sphereface")
class SphereFace(MarginLoss):
    """Multiplies the angle between an image and its own prototype."""

    class Settings(MarginLoss.Settings):
        factor: float = Field(1.35, ge=1, le=4)
        """What the angle is multiplied by."""

    def margin(self, cosines: Tensor) -> Tensor:
        angles = self.settings.factor * cosines.clamp(-0.9999, 0.9999).acos()  # acos is steep at ±1
        half_turns = (angles / math.pi).floor()
        return (-1) ** half_turns * angles.cos() - 2 * half_turns  # keeps falling past π
