"""A three-layer network for small images, which trains in seconds on one core."""

from itertools import pairwise

from pydantic import Field
from torch import Tensor, nn

from fairtrain.models.base import Model
from fairtrain.registry import MODELS


@MODELS.register("small")
class Small(Model):
    class Settings(Model.Settings):
        input_size: int = Field(32, ge=8, le=256, multiple_of=8)
        """Side of the square input, in pixels."""
        embedding_size: int = Field(64, ge=2, le=8192)
        """Length of an embedding."""
        width: int = Field(16, ge=1, le=256)
        """Channels of the first layer. Each later layer has twice as many, at half the resolution."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        widths = (3, settings.width, 2 * settings.width, 4 * settings.width)
        self.encoder = nn.Sequential()
        for before, after in pairwise(widths):
            convolution = nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False)
            self.encoder.extend([convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
        features = widths[-1] * (settings.input_size // 8) ** 2
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.BatchNorm1d(features),
            nn.Linear(features, settings.embedding_size),
            nn.BatchNorm1d(settings.embedding_size),
        )

    def encode(self, images_B3SS: Tensor) -> Tensor:
        return self.encoder(images_B3SS)

    def project(self, features: Tensor) -> Tensor:
        return self.head(features).float()
