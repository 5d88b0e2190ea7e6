"""GroupDRO: "Distributionally Robust Neural Networks for Group Shifts" (ICLR 2020)."""

import math
from types import MappingProxyType

import torch
from pydantic import Field
from torch import Tensor

from fairtrain import distributed
from fairtrain.methods.base import Method, Step
from fairtrain.methods.groups import GroupMethod
from fairtrain.registry import METHODS


@METHODS.register("groupdro")
class GroupDro(GroupMethod):
    """Weights each group's mean loss, and shifts the weight to the groups that do worst."""

    class Settings(Method.Settings):
        step_size: float = Field(0.01, ge=0, le=100)
        """η, how fast the weights follow the losses. With 0, all groups weigh the same throughout."""

    train_defaults = MappingProxyType({"sampler": "groups"})  # a group that misses a batch loses weight

    log_weights: Tensor | None = None
    """ln q, since a weight that underflows never recovers."""

    def objective(self, step: Step) -> Tensor:
        values_B, count = step.classify().values, len(step.group_names)
        members_GB = (step.groups == torch.arange(count, device=values_B.device)[:, None]).to(values_B.dtype)
        sums_G, sizes_G = distributed.total(torch.stack([(members_GB * values_B).sum(1), members_GB.sum(1)]))
        losses_G = sums_G / sizes_G.detach().clamp_min(1)
        if self.log_weights is None:
            self.log_weights = torch.full_like(losses_G, -math.log(count))
        moved_G = (self.log_weights + self.settings.step_size * losses_G.detach()).log_softmax(0)
        self.log_weights = torch.where(moved_G.isfinite().all(), moved_G, self.log_weights)
        weights_G = self.log_weights.exp()
        step.logged |= {f"q/{name}": weight for name, weight in zip(step.group_names, weights_G, strict=True)}
        return (weights_G * losses_G).sum()
