"""One update: loss scaling, clipping and SGD, none of which waits for a GPU."""

from typing import Any

import torch
from torch import Tensor, nn

from fairtrain.training.settings import TrainSettings


class Optimiser:
    """SGD on the parameters of `trained`, which clips the gradient of those in `clipped`."""

    def __init__(self, settings: TrainSettings, trained: nn.Module, clipped: nn.Module, device: torch.device):
        self._clip_norm = settings.clip_norm
        self._clipped = [weights for weights in clipped.parameters() if weights.requires_grad]
        named = {name: weights for name, weights in trained.named_parameters() if weights.requires_grad}
        # Fused SGD skips an overflowed step on the device, so the scaler need not ask the host.
        self._sgd = torch.optim.SGD(
            named.values(), settings.lr, settings.momentum, weight_decay=settings.weight_decay, fused=True
        )
        # Left to itself it would keep uninitialised momentum when the very first step is skipped.
        self._momentum = {name: torch.zeros_like(weights) for name, weights in named.items()}
        for name, weights in named.items():
            self._sgd.state[weights]["momentum_buffer"] = self._momentum[name]
        scaled = settings.effective_precision(device.type) == "float16"
        self._scaler = torch.amp.GradScaler(device.type, enabled=scaled)

    def backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()

    def update(self, lr: float) -> None:
        self._sgd.param_groups[0]["lr"] = lr
        if self._clip_norm is not None:
            self._scaler.unscale_(self._sgd)
            nn.utils.clip_grad_norm_(self._clipped, self._clip_norm, foreach=True)
        self._scaler.step(self._sgd)
        self._scaler.update()
        for weights in self._sgd.param_groups[0]["params"]:
            weights.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"momentum": self._momentum, "scaler": self._scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, momentum in self._momentum.items():
            # A state from another method lacks this method's parameters, which have not moved yet.
            momentum.copy_(state["momentum"].get(name, torch.zeros(())))
        self._scaler.load_state_dict(state["scaler"])
