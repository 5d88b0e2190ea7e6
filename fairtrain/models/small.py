"""A two-layer network for small images, which trains in seconds on one core."""

from pydantic import Field
from torch import Tensor, nn

from fairtrain.models.heads import HeadedModel
from fairtrain.registry import MODELS

FILTER_NORM = 4.0


@MODELS.register("small")
class Small(HeadedModel):
    class Settings(HeadedModel.Settings):
        input_size: int = Field(32, ge=8, le=256, multiple_of=8)
        """Side of the square input, in pixels."""
        embedding_size: int = Field(64, ge=2, le=8192)
        """Length of an embedding."""
        dropout: float = Field(0.0, ge=0, lt=1)
        """Dropout rate before the head's linear layer."""
        width: int = Field(16, ge=1, le=512)
        """Channels of the first layer. The second has twice as many."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        width = settings.width
        # The wide first stride keeps every feature map small: on a CPU they cost more than the products.
        self.trunk = nn.Sequential(
            nn.Conv2d(3, width, 6, stride=4, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, 2 * width, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(2 * width),
            nn.ReLU(inplace=True),
        )
        self.add_head(2 * width, settings.input_size // 8)
        # Ahead of BatchNorm, a filter's norm only sets how fast it turns. From torch's smaller default, the
        # first steps at the papers' rate of 0.1 and scale of 64 overshoot, and a short run never recovers.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.normal_(layer.weight, std=FILTER_NORM / layer.weight[0].numel() ** 0.5)

    def encode(self, images_B3SS: Tensor) -> Tensor:
        return self.trunk(images_B3SS)
