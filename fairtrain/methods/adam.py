"""Adam for the small side problems of methods."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Adam:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._parameters = list(parameters)
        self._optimiser = torch.optim.Adam(self._parameters, fused=True)

    def descend(self, loss: Tensor, lr: float) -> None:
        """One step down `loss`. No gradient is computed for any other parameters."""
        loss.backward(inputs=self._parameters)
        self._optimiser.param_groups[0]["lr"] = lr
        self._optimiser.step()
        for weights in self._parameters:
            weights.grad = None
