"""What a finished network's input looks like, and converting ours to that."""

from typing import Any, Literal, NamedTuple

from torch import Tensor, nn

from fairtrain.errors import InputError

Channels = Literal["rgb", "bgr"]
Range = tuple[float, float]


class Pixels(NamedTuple):
    channels: Channels = "rgb"
    range: Range = (-1.0, 1.0)
    """The values of black and white."""

    def corrected(self, channels: Channels | None, pixel_range: Range | None) -> "Pixels":
        if channels not in (None, "rgb", "bgr"):
            raise InputError(f'The colour order is "{channels}". Choose from: rgb, bgr.')
        if pixel_range is not None and not (len(pixel_range) == 2 and pixel_range[0] < pixel_range[1]):
            raise InputError("The pixel range must be the values of black and of white, such as 0 and 255.")
        black, white = pixel_range or self.range
        return Pixels(channels or self.channels, (float(black), float(white)))


class Converted(nn.Module):
    """Takes RGB in [-1, 1], so that the weights inside see `pixels`.

    `built_in` is what they would see if the network itself were given that.
    """

    def __init__(self, network: Any, pixels: Pixels, built_in: Pixels) -> None:
        super().__init__()
        self.network, self.pixels = network, pixels
        self.input_size, self.embedding_size = network.input_size, network.embedding_size
        self._reverse = pixels.channels != built_in.channels
        (black, white), (low, high) = pixels.range, built_in.range
        self._scale, self._shift = (white - black) / (high - low), (white + black - high - low) / (high - low)

    def forward(self, images_B3SS: Tensor) -> Tensor:
        return self.network(
            (images_B3SS.flip(1) if self._reverse else images_B3SS) * self._scale + self._shift
        )
