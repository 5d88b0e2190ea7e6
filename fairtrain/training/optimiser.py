"""One update: loss scaling, clipping and SGD, none of which waits for a GPU.

It calls PyTorch's fused update directly, because the optimiser classes, which GradScaler needs, would
cost every worker two seconds of imports.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import clip_grads_with_norm_, get_total_norm
from torch.optim.sgd import sgd

from fairtrain.training.settings import TrainSettings

FIRST_SCALE = 2.0**16
GROWTH_STEPS = 2000  # steps without overflow after which the loss scale doubles


class Optimiser:
    """SGD on the parameters of `trained`, which clips the gradient of those in `clipped`."""

    def __init__(self, settings: TrainSettings, trained: nn.Module, clipped: nn.Module, device: torch.device):
        self._settings = settings
        self._clipped = list(clipped.parameters())
        self._parameters = {
            name: weights for name, weights in trained.named_parameters() if weights.requires_grad
        }
        self._momentum = {name: torch.zeros_like(weights) for name, weights in self._parameters.items()}
        self._scaled = settings.effective_precision(device.type) == "float16"
        self._scale = torch.tensor(FIRST_SCALE if self._scaled else 1.0, device=device)
        self._good_steps = torch.zeros((), device=device)

    def backward(self, loss: Tensor) -> None:
        (loss * self._scale if self._scaled else loss).backward()

    @torch.no_grad()
    def update(self, lr: float) -> None:
        settings = self._settings
        gradients = {
            name: weights.grad for name, weights in self._parameters.items() if weights.grad is not None
        }
        skip = None
        if self._scaled:
            # At a scale of 1 the scale is not at fault. That step is taken, so that the run fails.
            skip = (~get_total_norm(list(gradients.values())).isfinite() & (self._scale > 1)).float()
        if settings.clip_norm is not None:
            norm = get_total_norm([weights.grad for weights in self._clipped if weights.grad is not None])
            clip_grads_with_norm_(self._clipped, settings.clip_norm, norm / self._scale)
        sgd(
            [self._parameters[name] for name in gradients],
            list(gradients.values()),
            [self._momentum[name] for name in gradients],
            fused=True,
            grad_scale=self._scale if self._scaled else None,
            found_inf=skip,
            weight_decay=settings.weight_decay,
            momentum=settings.momentum,
            lr=lr,
            dampening=0,
            nesterov=False,
            maximize=False,
        )
        for weights in self._parameters.values():
            weights.grad = None
        if skip is not None:
            self._good_steps = (self._good_steps % GROWTH_STEPS + 1) * (1 - skip)
            self._scale = self._scale * (1 - skip / 2 + (self._good_steps == GROWTH_STEPS))

    def state_dict(self) -> dict[str, Any]:
        return {"momentum": self._momentum, "scale": self._scale, "good_steps": self._good_steps}

    def load_state_dict(self, state: dict[str, Any], at_rest: str | None = None) -> None:
        """`at_rest` names a module that had not trained yet. In the state, another may have had its place."""
        for name, momentum in self._momentum.items():
            momentum.copy_(torch.zeros(()) if name.partition(".")[0] == at_rest else state["momentum"][name])
        self._scale.copy_(state["scale"])
        self._good_steps.copy_(state["good_steps"])
