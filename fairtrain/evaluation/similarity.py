"""Intra- and inter-identity similarity, from "MixFairFace" (AAAI 2023)."""

import numpy as np
import torch

from fairtrain.evaluation.intervals import Estimate, resampled_sums
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import Result, group_scores, scored
from fairtrain.scores import ALL

NEIGHBOURS = 50
_BLOCK = 1 << 23


def identity_similarity(people: People, neighbours: int = NEIGHBOURS, intervals: bool = False) -> Result:
    """`intra` and `inter` by group, and as arrays with an entry for each identity in sorted order.

    Intra is the mean cosine of an identity's images with its centre. Inter is the mean cosine of that centre
    with the nearest `neighbours` other centres. Only intra has intervals, as inter depends on the set's size.
    """
    sums = np.add.reduceat(people.unit, np.cumsum(people.sizes) - people.sizes, dtype=float)
    intra = np.linalg.norm(sums, axis=1) / people.sizes
    centres = torch.nn.functional.normalize(torch.from_numpy(sums)).float().to(people.device)
    inter = _mean_of_nearest(centres, min(neighbours, len(centres) - 1))
    names = (*people.group_names, ALL)
    member_CG = np.stack([people.members(name) for name in names], 1)
    sums_BG = resampled_sums(people.group, member_CG * intra[:, None])[0] if intervals else None
    estimates: dict[str, dict[str, Estimate]] = {"intra": {}, "inter": {}}
    for index, (name, members) in enumerate(zip(names, member_CG.T, strict=True)):
        size, note = int(members.sum()), people.group_note if name == ALL else ""
        draws = None if sums_BG is None else sums_BG[:, index] / size
        estimates["intra"][name] = Estimate(float(intra[members].mean()), note, draws, size, proportion=False)
        estimates["inter"][name] = (
            Estimate(float(inter[members].mean()), note)
            if len(centres) > 1
            else Estimate(None, "There is no other identity.")
        )
    scores = []
    for metric, by_group in estimates.items():
        overall = by_group.pop(ALL)
        scores += [*group_scores(metric, by_group), scored(metric, ALL, overall)]
    return Result(scores, {"intra": intra, "inter": inter} | people.group_arrays)


def _mean_of_nearest(centres: torch.Tensor, count: int) -> np.ndarray:
    step, means = max(_BLOCK // len(centres), 1), []
    for start in range(0, len(centres), step):
        block = centres[start : start + step] @ centres.T
        block.diagonal(start).fill_(-torch.inf)
        means.append(block.topk(count, sorted=False).values.double().mean(1))
    return torch.cat(means).cpu().numpy()
