"""The numbers logged during one epoch. They stay on the device until someone asks for them."""

from typing import Any

import torch
from torch import Tensor

from fairtrain import distributed
from fairtrain.errors import DivergedError

SAMPLED = "epsilon"  # measured at a few steps, and kept step by step


class EpochLog:
    def __init__(self, epoch: int, steps: int, device: torch.device) -> None:
        self.epoch, self.steps, self.device = epoch, steps, device
        self.seconds = 0.0
        self.notes: dict[str, Any] = {}
        self.series = {name: torch.zeros(steps, device=device) for name in ("loss", SAMPLED)}

    def add(self, step: int, name: str, value: Tensor) -> None:
        if name not in self.series:
            self.series[name] = torch.zeros(self.steps, device=self.device)
        self.series[name][step] = value.detach()

    def check(self) -> None:
        """Raise on every worker if any of them has had a loss that is not finite."""
        bad = distributed.total(self.series["loss"]).isfinite().logical_not().nonzero()
        if len(bad):
            raise self.diverged("The loss is", int(bad[0]) + 1)

    def diverged(self, subject: str, step: int) -> DivergedError:
        return DivergedError(
            f"{subject} not finite at step {step} of {self.steps} in epoch {self.epoch + 1}. "
            "A lower train.lr, or a lower weight on the method, may help."
        )

    def summary(self, sampled_steps: range) -> dict[str, Any]:
        """The epoch's entry in the history, averaged over workers."""
        series = {
            name: (distributed.total(values) / distributed.workers()).cpu()
            for name, values in sorted(self.series.items())
        }
        sampled = series.pop(SAMPLED)
        return {
            "epoch": self.epoch,
            "seconds": self.seconds,
            **{name: float(values.mean()) for name, values in series.items()},
            SAMPLED: [[self.epoch * self.steps + step, float(sampled[step])] for step in sampled_steps],
            **self.notes,
        }

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "notes": self.notes, "series": self.series}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seconds, self.notes = state["seconds"], dict(state["notes"])
        self.series = {name: values.to(self.device, copy=True) for name, values in state["series"].items()}
