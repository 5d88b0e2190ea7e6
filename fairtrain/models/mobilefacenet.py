""" "MobileFaceNets: Efficient CNNs for Accurate Real-Time Face Verification on Mobile Devices" (CCBR 2018).

The widths and the layers' names are those of arcface_torch's `mbf` checkpoints.
"""

import math
from collections import OrderedDict
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from fairtrain.models.staged import StagedModel
from fairtrain.registry import MODELS

Count = Annotated[int, Field(ge=1, le=64)]
LAST_WIDTH = 512


def _named(*layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers=nn.Sequential(*layers)))


def _unit(
    inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1, linear: bool = False
) -> nn.Module:
    padding = 0 if linear else size // 2
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, groups=groups, bias=False)
    return _named(convolution, nn.BatchNorm2d(outputs), *([] if linear else [nn.PReLU(outputs)]))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = stride == 1
        self.layers = nn.Sequential(
            _unit(inputs, hidden),
            _unit(hidden, hidden, 3, stride, hidden),
            _unit(hidden, outputs, linear=True),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features) if self.residual else self.layers(features)


def _repeated(width: int, hidden: int, count: int) -> nn.Module:
    return _named(*(Bottleneck(width, hidden, width, 1) for _ in range(count)))


@MODELS.register("mobilefacenet")
class MobileFaceNet(StagedModel):
    """Inverted bottlenecks, and a global depthwise convolution in place of pooling."""

    class Settings(StagedModel.Settings):
        width: int = Field(2, ge=1, le=16)
        """A factor on the channels between blocks. The paper has 1, and arcface_torch 2, or 4 if large."""
        blocks: tuple[Count, Count, Count, Count] = (1, 4, 6, 2)
        """Residual blocks in each stage. arcface_torch's large network has 2, 8, 12 and 4."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        narrow, wide, blocks = 64 * settings.width, 128 * settings.width, settings.blocks
        self.layers = nn.ModuleList(
            [
                _unit(3, narrow, 3, 2),
                _unit(narrow, narrow, 3, groups=64) if blocks[0] == 1 else _repeated(narrow, 128, blocks[0]),
                Bottleneck(narrow, 128, narrow, 2),
                _repeated(narrow, 128, blocks[1]),
                Bottleneck(narrow, 256, wide, 2),
                _repeated(wide, 256, blocks[2]),
                Bottleneck(wide, 512, wide, 2),
                _repeated(wide, 256, blocks[3]),
            ]
        )
        self.conv_sep = _unit(wide, LAST_WIDTH)
        self.features = _named(
            _unit(LAST_WIDTH, LAST_WIDTH, math.ceil(self.input_size / 16), groups=LAST_WIDTH, linear=True),
            nn.Flatten(),
            nn.Linear(LAST_WIDTH, self.embedding_size, bias=False),
            nn.BatchNorm1d(self.embedding_size),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
        self.freeze()

    def stages(self) -> list[list[nn.Module]]:
        layers = list(self.layers)
        return [layers[:2], layers[2:4], layers[4:6], [*layers[6:], self.conv_sep]]

    def project(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return self.features(features.to(next(self.features.parameters()).dtype))
