"""A three-layer network for small images, which trains in seconds on one core."""

from itertools import pairwise

from pydantic import Field
from torch import Tensor, nn

from fairtrain.models.heads import HeadedModel
from fairtrain.registry import MODELS


@MODELS.register("small")
class Small(HeadedModel):
    class Settings(HeadedModel.Settings):
        input_size: int = Field(32, ge=8, le=256, multiple_of=8)
        """Side of the square input, in pixels."""
        embedding_size: int = Field(64, ge=2, le=8192)
        """Length of an embedding."""
        dropout: float = Field(0.0, ge=0, lt=1)
        """Dropout rate before the head's linear layer."""
        width: int = Field(16, ge=1, le=256)
        """Channels of the first layer. Each later layer has twice as many, at half the resolution."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        widths = (3, settings.width, 2 * settings.width, 4 * settings.width)
        self.trunk = nn.Sequential()
        for before, after in pairwise(widths):
            convolution = nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False)
            self.trunk.extend([convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
        self.add_head(widths[-1], settings.input_size // 8)

    def encode(self, images_B3SS: Tensor) -> Tensor:
        return self.trunk(images_B3SS)
