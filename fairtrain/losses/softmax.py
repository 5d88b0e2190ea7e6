"""Plain softmax: a linear classifier on the raw embedding."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from fairtrain.losses.base import Loss
from fairtrain.registry import LOSSES


@LOSSES.register("softmax")
class Softmax(Loss):
    """A linear classifier with a bias, and no normalisation or scale."""

    def __init__(self, settings: Loss.Settings, embedding_size: int, identities: int) -> None:
        super().__init__(settings, embedding_size, identities)
        self.bias = nn.Parameter(torch.zeros(identities))

    def logits(self, embeddings_BD: Tensor, labels_B: Tensor) -> Tensor:
        return linear(embeddings_BD, self.prototypes, self.bias)
