"""One update: loss scaling, clipping and a fused optimiser's step, none of which waits for a GPU."""

from typing import Any

import torch
from torch import Tensor, nn

from fairtrain.models.base import Model
from fairtrain.training.rates import Schedule
from fairtrain.training.settings import TrainSettings


class Optimiser:
    """Trains the parameters of `trained`, whose entry `model` is the network. Only that is clipped."""

    def __init__(
        self, settings: TrainSettings, trained: nn.ModuleDict, steps_per_epoch: int, device: torch.device
    ) -> None:
        self._settings = settings
        self._clipped = [weights for weights in trained["model"].parameters() if weights.requires_grad]
        self._names: dict[Tensor, str] = {
            weights: name for name, weights in trained.named_parameters() if weights.requires_grad
        }
        groups = _parameter_groups(settings, trained, list(self._names), device)
        self._optimiser = (
            torch.optim.SGD(groups, momentum=settings.momentum, fused=True)
            if settings.optimizer == "sgd"
            else torch.optim.AdamW(groups, betas=settings.betas, fused=True)
        )
        # Fused SGD makes its buffers for all parameters at once, but a method's may join in later.
        for weights in self._names if settings.optimizer == "sgd" and settings.momentum else ():
            self._optimiser.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
        self._schedule = Schedule(self._optimiser, settings, steps_per_epoch)
        scaled = settings.effective_precision(device.type) == "float16"
        self._scaler = torch.amp.GradScaler(device.type, enabled=scaled)

    def lr_at(self, step: int) -> float:
        """The rate of the head and the prototypes, once `step` steps of the run are done."""
        self._schedule.move_to(step)
        return round(self._optimiser.param_groups[0]["lr"], 12)  # a warm-up starts just above 0

    def backward(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()

    def update(self, step: int) -> None:
        self._schedule.move_to(step)
        if self._settings.clip_norm is not None:
            self._scaler.unscale_(self._optimiser)
            nn.utils.clip_grad_norm_(self._clipped, self._settings.clip_norm)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        for weights in self._names:
            weights.grad = None

    @property
    def overflows_unscaled(self) -> bool:
        """Whether gradients are not finite for some reason other than the loss scale."""
        return self._scaler.get_scale() < 1

    def state_dict(self) -> dict[str, Any]:
        """By name, since runs that share a state may have other methods with other parameters."""
        named = {self._names[weights]: dict(own) for weights, own in self._optimiser.state.items()}
        return {"parameters": named, "scaler": self._scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any], at_rest: str | None = None) -> None:
        """`at_rest` names a module that had not trained yet. In the state, another may have had its place."""
        state = self._migrated(state) if "momentum" in state else state
        for weights, name in self._names.items():
            own = {} if name.partition(".")[0] == at_rest else state["parameters"].get(name, {})
            for key, value in own.items():  # a fused update needs the parameter's own memory layout
                place = torch.empty((), device=weights.device) if key == "step" else torch.empty_like(weights)
                self._optimiser.state[weights][key] = place.copy_(value)
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])

    def _migrated(self, state: dict[str, Any]) -> dict[str, Any]:
        """From the layout that releases before 0.3 stored."""
        scale = {"scale": float(state["scale"]), "_growth_tracker": int(state["good_steps"])}
        return {
            "parameters": {name: {"momentum_buffer": value} for name, value in state["momentum"].items()},
            "scaler": self._scaler.state_dict() | scale if scale["scale"] > 1 else {},
        }


def _parameter_groups(
    settings: TrainSettings, trained: nn.ModuleDict, parameters: list[Tensor], device: torch.device
) -> list[dict[str, Any]]:
    """The first has the main rate and the full decay."""
    model: Any = trained["model"]
    backbone = set() if settings.backbone_lr is None else _backbone(model, device)
    spared = _spared(settings.no_decay, trained)
    groups: dict[tuple[float, float], list[Tensor]] = {(settings.lr, settings.weight_decay): []}
    for weights in parameters:
        lr = settings.backbone_lr if settings.backbone_lr and weights in backbone else settings.lr
        groups.setdefault((lr, 0.0 if weights in spared else settings.weight_decay), []).append(weights)
    return [{"params": members, "lr": lr, "weight_decay": decay} for (lr, decay), members in groups.items()]


def _backbone(model: Model, device: torch.device) -> set[Tensor]:
    """The parameters that `encode` depends on."""
    parameters = [weights for weights in model.parameters() if weights.requires_grad]
    features = model.eval().encode(torch.zeros(2, 3, model.input_size, model.input_size, device=device))
    model.train()
    if not features.requires_grad:
        return set()
    gradients = torch.autograd.grad(features.sum(), parameters, allow_unused=True)
    return {weights for weights, gradient in zip(parameters, gradients, strict=True) if gradient is not None}


def _spared(choice: str, trained: nn.ModuleDict) -> set[Tensor]:
    if choice == "none":
        return set()
    norms = (module for module in trained.modules() if "Norm" in type(module).__name__)
    spared: set[Tensor] = {each for module in norms for each in module.parameters(False) if each.dim() <= 1}
    if choice == "norms_and_biases":
        model: Any = trained["model"]
        named = model.no_weight_decay()
        spared |= {weights for weights in trained.parameters() if weights.dim() <= 1}
        spared |= {weights for name, weights in model.named_parameters() if name in named}
    return spared
