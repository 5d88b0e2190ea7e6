"""The two heads that turn a convolutional trunk's feature map into an embedding."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from fairtrain.models.base import Model


class HeadedModel(Model):
    """A trunk with either head. A subclass builds its trunk, calls `add_head`, and writes `encode`.

    The layers' names are those of arcface_torch's and MixFairFace's checkpoints.
    """

    class Settings(Model.Settings):
        head: Literal["standard", "debias"] = "standard"
        """`standard` is ArcFace's head. `debias` is MixFairFace's, which normalises each position apart."""
        dropout: float = Field(0.4, ge=0, lt=1)
        """Dropout rate before the head's linear layer."""

    settings: Settings

    def add_head(self, channels: int, side: int) -> None:
        """Add the head for feature maps of shape (channels, side, side)."""
        width = channels * side * side
        dropout = nn.Dropout(self.settings.dropout)
        linear = nn.Linear(width, self.embedding_size)
        output_norm = nn.BatchNorm1d(self.embedding_size)
        if self.settings.head == "debias":
            self.mid = nn.Sequential(nn.BatchNorm1d(width), dropout, linear, output_norm)
        else:
            self.bn2 = nn.BatchNorm2d(channels)
            self.dropout, self.fc, self.features = dropout, linear, output_norm
            output_norm.weight.requires_grad_(False)

    def free_norms(self) -> None:
        if self.settings.head == "standard":
            self.features.weight.requires_grad_(True)

    def project(self, features: Tensor) -> Tensor:
        if self.settings.head == "debias":
            norm, dropout, linear, output_norm = self.mid
            flat = norm(features.flatten(1))
        else:
            dropout, linear, output_norm = self.dropout, self.fc, self.features
            flat = self.bn2(features).flatten(1)
        with torch.autocast(flat.device.type, enabled=False):
            return output_norm(linear(dropout(flat).to(linear.weight.dtype)))
