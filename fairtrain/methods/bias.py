"""ε, MixFairFace's measure of how unequally two identities weigh in a mixture of their features."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fairtrain.methods.base import Step


def bias_difference(step: Step, partners_B: Tensor) -> Tensor:
    """ε of each image against its partner, and 0 where the two show one identity."""
    # Two calls of `project`, so that the mixtures have batch statistics and dropout of their own.
    own_BD = normalize(step.embeddings)
    mixed_BD = normalize(step.model.project((step.features + step.features.index_select(0, partners_B)) / 2))
    to_own_B = (mixed_BD * own_BD).sum(1)
    to_partner_B = (mixed_BD * own_BD.index_select(0, partners_B)).sum(1)
    return (to_own_B.square() - to_partner_B.square()) * (step.labels != step.labels[partners_B])


@torch.no_grad()
def measure_bias(step: Step) -> Tensor:
    """The batch's mean |ε|, leaving the running statistics as they were. Call it after the backward pass."""
    saved = [(buffer, buffer.clone()) for buffer in step.model.buffers()]
    bias = bias_difference(step, step.partners("measured bias")).abs().mean()
    for buffer, before in saved:
        buffer.copy_(before)
    return bias
