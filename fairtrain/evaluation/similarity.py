"""Intra- and inter-identity similarity, from "MixFairFace" (AAAI 2023)."""

import numpy as np
import torch

from fairtrain.evaluation.collapse import collapsed
from fairtrain.evaluation.counting.threshold import missing_pairs
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import Result, with_summaries
from fairtrain.intervals import Estimate, divide
from fairtrain.scores import ALL

NEIGHBOURS = 50
_BLOCK = 1 << 22
_ROWS = 1 << 11


def identity_similarity(people: People, neighbours: int = NEIGHBOURS, intervals: bool = False) -> Result:
    """`intra` and `inter` by group, and as arrays with an entry for each identity in sorted order.

    Intra is the mean cosine of an identity's images with its centre. Inter is the mean cosine of that centre
    with the nearest `neighbours` other centres. Only intra has intervals, as inter depends on the set's size.
    An identity with one image is its own centre, so it has no intra. Undefined entries are NaN.
    """
    sums = _identity_sums(people)
    intra = np.where(people.sizes > 1, np.linalg.norm(sums, axis=1) / people.sizes, np.nan)
    centres = torch.nn.functional.normalize(torch.from_numpy(sums)).float().to(people.device)
    inter = _mean_of_nearest(centres, min(neighbours, len(centres) - 1))
    names, collapse = (*people.group_names, ALL), collapsed(people)
    for name in collapse.keys() - {ALL} or collapse:
        intra[people.members(name)] = inter[people.members(name)] = np.nan
    member_CG = np.stack([people.members(name) & ~np.isnan(intra) for name in names], 1)
    draws: dict[str, np.ndarray] = {}
    if intervals:
        table_C2G = np.stack([member_CG * np.nan_to_num(intra)[:, None], member_CG], 1)
        sums_BG, counts_BG = people.resamples.sums(people.group, table_C2G).swapaxes(0, 1)
        draws = dict(zip(names, divide(sums_BG, counts_BG).T, strict=True))

    def mean(name: str, values: np.ndarray, if_none: str, draws_B: np.ndarray | None = None) -> Estimate:
        members = people.members(name) & ~np.isnan(values)
        if name in collapse:
            return Estimate.spoiled(collapse[name])
        if people.no_value(name) or not members.any():
            return Estimate(None, people.no_value(name) or collapse.get(ALL, if_none))
        note = people.group_note if name == ALL else ""
        return Estimate(
            float(values[members].mean()), note, draws_B, people.support(members), proportion=False
        )

    estimates = with_summaries(
        "intra", {name: mean(name, intra, missing_pairs(0, 1), draws.get(name)) for name in names}
    )
    estimates |= with_summaries(
        "inter", {name: mean(name, inter, "There is no other identity.") for name in names}
    )
    return Result.of(estimates, people.identity_arrays(intra=intra, inter=inter))


def _identity_sums(people: People) -> np.ndarray:
    """In float64, without widening all the embeddings at once."""
    sums = np.zeros((len(people.sizes), people.unit.shape[1]))
    for start in range(0, len(people.labels), _ROWS):
        identities, starts = np.unique(people.labels[start : start + _ROWS], return_index=True)
        sums[identities] += np.add.reduceat(people.unit[start : start + _ROWS], starts, dtype=float)
    return sums


def _mean_of_nearest(centres: torch.Tensor, count: int) -> np.ndarray:
    step, means = max(_BLOCK // len(centres), 1), []
    for start in range(0, len(centres), step):
        block = centres[start : start + step] @ centres.T
        block.diagonal(start).fill_(-torch.inf)
        means.append(block.topk(count, sorted=False).values.double().mean(1))
    return torch.cat(means).cpu().numpy()
