"""What every embedding network provides."""

from pathlib import Path
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from fairtrain.registry import ComponentSettings
from fairtrain.settings import InputPath


def to_channels_last(network: nn.Module) -> None:
    """Lay out the convolutions' weights as batches are. `Module.to` fails on a network with 5-D ones."""
    for weights in network.parameters():
        if weights.dim() == 4:
            weights.data = weights.data.to(memory_format=torch.channels_last)


class Model(nn.Module):
    """An embedding network in two stages, so that methods can mix features between them."""

    class Settings(ComponentSettings):
        input_size: int = Field(112, ge=8, le=1024)
        """Side of the square input, in pixels."""
        embedding_size: int = Field(512, ge=2, le=8192)
        """Length of an embedding."""
        weights: InputPath | None = None
        """A checkpoint of the same network to start from, in place of random weights."""

        starting_point: ClassVar[tuple[str, ...]] = ("weights",)
        """The settings that say what training starts from. A trained network is built without them."""

        def pretrained_file(self) -> Path | None:
            """The file that a setting `pretrained` stands for, fetched if need be."""
            return None

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.input_size = settings.input_size
        self.embedding_size = settings.embedding_size

    def encode(self, images_B3SS: Tensor) -> Tensor:
        """Features of RGB images scaled to [-1, 1]."""
        raise NotImplementedError

    def project(self, features: Tensor) -> Tensor:
        """Raw float32 embeddings of what `encode` returned."""
        raise NotImplementedError

    def forward(self, images_B3SS: Tensor) -> Tensor:
        return self.project(self.encode(images_B3SS))

    def free_norms(self) -> None:
        """Let training change the embeddings' norm, if the network holds it fixed."""

    def no_weight_decay(self) -> set[str]:
        """The names of any parameters that `no_decay: norms_and_biases` spares besides."""
        return set()

    @classmethod
    def check(cls, settings: Any) -> None:
        """Raise InputError if no network can be built from these settings."""
