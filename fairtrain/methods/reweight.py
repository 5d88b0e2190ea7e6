"""Inverse-frequency re-weighting of groups."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from fairtrain.errors import InputError
from fairtrain.methods.base import Run, Step
from fairtrain.methods.groups import GroupMethod
from fairtrain.registry import METHODS
from fairtrain.training.settings import Setup

if TYPE_CHECKING:
    from fairtrain.data.faceset import FaceSet


@METHODS.register("reweight")
class Reweight(GroupMethod):
    """Weights each image so that every group has the same total. The weights average 1 over the set."""

    weights: Tensor

    def begin_epoch(self, run: Run) -> None:
        sizes = np.bincount(run.faces.identity_attribute(str(run.faces.group)).codes[run.faces.labels])
        weights = sizes.sum() / (np.count_nonzero(sizes) * sizes.clip(1))
        self.weights = torch.from_numpy(weights).to(run.device, torch.float32)

    def objective(self, step: Step) -> Tensor:
        return (self.weights.index_select(0, step.groups) * step.classify().values).mean()

    @classmethod
    def check(cls, setup: Setup, faces: "FaceSet | None") -> None:
        if setup.train.sampler != "shuffle":
            raise InputError(
                f"The method reweight goes by each group's share of the images, which train.sampler: "
                f"{setup.train.sampler} changes. Use one of the two."
            )
        super().check(setup, faces)
