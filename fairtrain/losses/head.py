"""Compares a batch with every prototype, and keeps only the few numbers that a margin loss needs.

A margin changes one logit in each row. The others, its rivals, enter the loss through their
logsumexp and enter IRMv1 through their softmax-weighted mean. So the large matrix gets a hand-written
backward pass here, and each loss is ordinary autograd on vectors.

Shapes: B images, C identities, D embedding size, T identities in a tile, H hard rivals.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

EXCLUDED = -1e4  # below any logit, and finite so that zero times it is zero
LOWEST_EXPONENT = -50.0  # too small to matter, while lower ones give denormals, which are slow
CPU_TILE = 2**17  # logits in a tile: few enough to stay in the cache between passes


class Mining(NamedTuple):
    """Asks for the batch's `size` largest rivals, optionally only those that do not beat their target."""

    size: int = 0
    below_target: bool = False


class Negatives(NamedTuple):
    """Changes each rival's cosine to `function(cosines_TB, *by_image)`, element by element.

    `by_image` has tensors with a value for each image. No gradient reaches those.
    """

    function: Callable[..., Tensor]
    by_image: tuple[Tensor, ...] = ()

    def logits(self, logits_TB: Tensor, scale: float) -> Tensor:
        changed_TB = scale * self.function((logits_TB / scale).clamp(-1, 1), *self.by_image)
        return torch.where(logits_TB == EXCLUDED, logits_TB, changed_TB)


Change = Callable[[Tensor], Tensor] | None


def _tiles(logits_CB: Tensor, *by_identity: Tensor) -> "zip[tuple[Tensor, ...]]":
    size = max(1, CPU_TILE // logits_CB.shape[1]) if logits_CB.is_cpu else len(logits_CB)
    return zip(*(tensor.split(size) for tensor in (logits_CB, *by_identity)), strict=True)


def _exp_above(logits_TB: Tensor, level_B: Tensor) -> Tensor:
    return (logits_TB - level_B).clamp_min_(LOWEST_EXPONENT).mul_(1 / math.log(2)).exp2_()  # faster than exp


def _exclude_above(logits_TB: Tensor, ceiling_B: Tensor) -> tuple[Tensor, Tensor]:
    """The logits with those above the ceiling pushed out of reach, and how many those are in each row."""
    above_TB = torch.gt(logits_TB, ceiling_B, out=torch.empty_like(logits_TB))  # floats vectorise
    return torch.add(logits_TB, above_TB, alpha=EXCLUDED), above_TB.sum(0)


def _mine(logits_CB: Tensor, ceiling_B: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Values, identities and rows of the largest logits up to the ceiling, and how many lie above it."""
    identities, batch = logits_CB.shape
    best_C = logits_CB.new_empty(identities)
    above_B = torch.zeros_like(ceiling_B)
    for logits_TB, best_T in _tiles(logits_CB, best_C):
        eligible_TB, above = _exclude_above(logits_TB, ceiling_B)
        torch.amax(eligible_TB, 1, out=best_T)
        above_B += above
    # The H largest logits lie among the H identities with the largest maxima.
    shortlist = best_C.topk(min(count, identities)).indices
    eligible = _exclude_above(logits_CB[shortlist], ceiling_B)[0].flatten()
    values_H, places_H = eligible.topk(min(count, len(eligible)))
    return values_H, shortlist[places_H // batch], places_H % batch, above_B.long().sum()


class Compare(torch.autograd.Function):
    """Logits are `probes @ normalize(prototypes).T`. `change` acts on the rivals', after any mining.

    Returns the rivals' logsumexp (B) and weighted mean (B); the logits, identities and rows of the
    targets followed by the hard rivals (B + H); and the number of rivals that mining left out.
    """

    @staticmethod
    def forward(
        ctx: Any, probes_BD: Tensor, prototypes_CD: Tensor, labels_B: Tensor, mining: Mining, change: Change
    ) -> Any:
        logits_CB = probes_BD.new_empty(len(prototypes_CD), len(probes_BD))
        inverse_C1 = probes_BD.new_empty(len(prototypes_CD), 1)
        for logits_TB, prototypes_TD, inverse_T1 in _tiles(logits_CB, prototypes_CD, inverse_C1):
            torch.linalg.vector_norm(prototypes_TD, dim=1, keepdim=True, out=inverse_T1)
            torch.mm(prototypes_TD, probes_BD.T, out=logits_TB).mul_(
                inverse_T1.clamp_min_(1e-12).reciprocal_()
            )

        identities, rows = labels_B.clone(), torch.arange(len(labels_B), device=labels_B.device)
        picked = logits_CB.gather(0, labels_B[None])[0]
        logits_CB.scatter_(0, labels_B[None], EXCLUDED)
        left_out = labels_B.new_zeros(())
        if mining.size:
            ceiling_B = picked if mining.below_target else torch.full_like(picked, torch.inf)
            *hard, left_out = _mine(logits_CB, ceiling_B, mining.size)
            picked, identities, rows = map(torch.cat, zip((picked, identities, rows), hard, strict=True))

        changed_CB = logits_CB
        if change:
            changed_CB = torch.empty_like(logits_CB)
            for logits_TB, changed_TB in _tiles(logits_CB, changed_CB):
                changed_TB.copy_(change(logits_TB))
        top_B = changed_CB.amax(0)
        mass_B, moment_B = torch.zeros_like(top_B), torch.zeros_like(top_B)
        for (logits_TB,) in _tiles(changed_CB):
            weights_TB = _exp_above(logits_TB, top_B)
            mass_B += weights_TB.sum(0)
            moment_B += weights_TB.mul_(logits_TB).sum(0)
        level_B, mean_B = mass_B.log() + top_B, moment_B / mass_B

        ctx.change = change
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(
            probes_BD, prototypes_CD, logits_CB, inverse_C1, level_B, mean_B, picked, identities, rows
        )
        return level_B, mean_B, picked, identities, rows, left_out

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, d_level: Tensor | None, d_mean: Tensor | None, d_picked: Tensor | None, *_: Any
    ) -> Any:
        probes_BD, prototypes_CD, logits_CB, inverse_C1, level_B, mean_B, picked, identities, rows = (
            ctx.saved_tensors
        )
        # A rival's gradient is softmax * (d_level + d_mean * (1 + logit - mean)).
        offset_B = torch.zeros_like(level_B) if d_level is None else d_level
        if d_mean is not None:
            offset_B = offset_B + d_mean * (1 - mean_B)
        d_probes, d_prototypes = torch.zeros_like(probes_BD), torch.empty_like(prototypes_CD)
        for logits_TB, prototypes_TD, inverse_T1, d_tile in _tiles(
            logits_CB, prototypes_CD, inverse_C1, d_prototypes
        ):
            changed_TB, chain = torch.func.vjp(ctx.change, logits_TB)[:2] if ctx.change else (logits_TB, None)
            factor = offset_B if d_mean is None else (changed_TB * d_mean).add_(offset_B)
            d_logits_TB = _exp_above(changed_TB, level_B).mul_(factor)
            d_products_TB = (chain(d_logits_TB)[0] if chain else d_logits_TB).mul_(inverse_T1)
            d_probes.addmm_(d_products_TB.T, prototypes_TD)
            # Normalising a prototype removes the part of its gradient that points along it.
            along_T1 = (d_products_TB * logits_TB).sum(1, keepdim=True).mul_(inverse_T1)
            torch.mm(d_products_TB, probes_BD, out=d_tile).addcmul_(prototypes_TD, along_T1, value=-1)

        if d_picked is not None:
            inverse = inverse_C1.index_select(0, identities)
            units = prototypes_CD.index_select(0, identities).mul_(inverse)
            d_probes.index_add_(0, rows, units * d_picked[:, None])
            across = probes_BD.index_select(0, rows).addcmul_(units, picked[:, None], value=-1)
            d_prototypes.index_add_(0, identities, across.mul_(inverse.mul_(d_picked[:, None])))
        return d_probes, d_prototypes, None, None, None
