"""The improved ResNets of "ArcFace: Additive Angular Margin Loss for Deep Face Recognition" (CVPR 2019)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from fairtrain.models.heads import HeadedModel
from fairtrain.models.staged import StagedModel
from fairtrain.registry import MODELS

BLOCKS = {
    "iresnet18": (2, 2, 2, 2),
    "iresnet34": (3, 4, 6, 3),
    "iresnet50": (3, 4, 14, 3),
    "iresnet100": (3, 13, 30, 3),
}


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.normal_(layer.weight, std=0.1)
    return layer


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = _convolution(inputs, outputs, 3, 1)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.prelu = nn.PReLU(outputs)
        self.conv2 = _convolution(outputs, outputs, 3, stride)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(_convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.prelu(self.bn2(self.conv1(self.bn1(features))))
        return self.bn3(self.conv2(hidden)).add_(self.downsample(features))


def _stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    return nn.Sequential(Block(inputs, outputs, 2), *(Block(outputs, outputs, 1) for _ in range(blocks - 1)))


class IResNet(HeadedModel, StagedModel):
    """An iResNet of the depth in its name. With `head: debias`, iresnet34 is MixFairFace's network."""

    class Settings(HeadedModel.Settings, StagedModel.Settings):
        pass

    settings: Settings
    pixel_range: Tensor | None
    """The values of black and white for imported weights that do not expect -1 and 1."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        blocks = BLOCKS[settings.name]
        self.conv1 = _convolution(3, 64, 3, 1)
        self.bn1 = nn.BatchNorm2d(64)
        self.prelu = nn.PReLU(64)
        self.layer1 = _stage(64, 64, blocks[0])
        self.layer2 = _stage(64, 128, blocks[1])
        self.layer3 = _stage(128, 256, blocks[2])
        self.layer4 = _stage(256, 512, blocks[3])
        self.add_head(512, math.ceil(settings.input_size / 16))
        self.register_buffer("pixel_range", None)
        self.register_load_state_dict_pre_hook(_expect_pixel_range)
        self.freeze()

    def stages(self) -> list[list[nn.Module]]:
        return [
            [self.conv1, self.bn1, self.prelu],
            [self.layer1],
            [self.layer2],
            [self.layer3],
            [self.layer4],
        ]

    def scale_pixels(self, images_B3SS: Tensor) -> Tensor:
        if self.pixel_range is None:
            return images_B3SS
        black, white = self.pixel_range[0], self.pixel_range[1]
        return black + (images_B3SS + 1) * ((white - black) / 2)


def _expect_pixel_range(model: IResNet, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Hold the buffer only if the state has it, so that an ordinary iResNet keeps arcface_torch's keys."""
    has_range = f"{prefix}pixel_range" in state
    model.pixel_range = torch.empty(2, device=model.conv1.weight.device) if has_range else None


for _name in BLOCKS:
    MODELS.register(_name)(IResNet)
