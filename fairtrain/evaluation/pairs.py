"""Ten-fold accuracy on listed pairs, as LFW and RFW are scored."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairtrain.data.faceset import Pairs
from fairtrain.evaluation.cosines import as_array, cosines, unit_rows
from fairtrain.evaluation.intervals import Estimate, resampled_sums
from fairtrain.evaluation.results import Result, group_scores, join_notes, scored
from fairtrain.scores import ALL, group_label

FOLDS = 10


def pair_accuracy(embeddings: Any, pairs: Pairs, fine: bool = False, identities: Any = None) -> Result:
    """`accuracy`, or `accuracy_fine` on MixFairFace's finer grid, with each group's pairs folded apart.

    All is the share of right answers over every group's folds. Given each embedding's identity, the scores
    have intervals. The array `folds` has the accuracy of every fold, in a row for each of `group_names`.
    """
    distance = 2 - 2 * cosines(unit_rows(embeddings), pairs.first, pairs.second)
    grid = np.arange(0, 10, 0.001) if fine else np.arange(0, 4, 0.01)
    lists = {ALL: np.arange(len(distance))}
    if pairs.group is not None:
        codes = pairs.group.codes
        lists = {
            group_label(name): np.flatnonzero(codes == code) for code, name in enumerate(pairs.group.names)
        }
    owner = None if identities is None else as_array(identities)[pairs.first]
    same = np.asarray(pairs.same, bool)
    estimates, folds = {}, np.full((len(lists), FOLDS), np.nan)
    for index, (name, listed) in enumerate(lists.items()):
        if len(listed) < FOLDS:
            estimates[name] = Estimate(None, f"Ten folds need at least ten pairs, not {len(listed)}.")
            continue
        right = _cross_validate(distance[listed], same[listed], grid)
        folds[index] = [fold.mean() for fold in right]
        estimates[name] = Estimate(float(folds[index].mean()))
        if owner is not None:
            estimates[name] = _with_draws(estimates[name], np.concatenate(right), owner[listed], index)
    metric = "accuracy_fine" if fine else "accuracy"
    arrays = {"folds": folds, "group_names": np.array(list(lists))}
    if pairs.group is None:
        overall = replace(estimates[ALL], note=join_notes(estimates[ALL].note, "The set has no groups."))
        return Result([scored(metric, ALL, overall)], arrays)
    overall = _pooled(list(estimates.values()), [len(listed) for listed in lists.values()])
    return Result([*group_scores(metric, estimates), scored(metric, ALL, overall)], arrays)


def _cross_validate(distance: np.ndarray, same: np.ndarray, grid: np.ndarray) -> list[np.ndarray]:
    """For each fold, which pairs are judged rightly at the best threshold of the other folds."""
    first_accepting = np.searchsorted(grid, distance, side="right")
    folds = np.array_split(np.arange(len(distance)), FOLDS)
    # Raising the threshold past a pair wins one right answer if it is genuine, and loses one if not.
    gains = np.stack(
        [np.bincount(first_accepting[fold], 2 * same[fold] - 1, len(grid) + 1) for fold in folds]
    )
    best = (gains.sum(0) - gains).cumsum(1)[:, :-1].argmax(1)
    return [(first_accepting[fold] <= level) == same[fold] for fold, level in zip(folds, best, strict=True)]


def _with_draws(estimate: Estimate, right: np.ndarray, owner: np.ndarray, stream: int) -> Estimate:
    """Resample pairs by their first identity. Accuracy is flat at its best threshold, so that stays put."""
    person = np.unique(owner, return_inverse=True)[1]
    listed = np.bincount(person)
    right_B, listed_B = resampled_sums(
        np.zeros_like(listed), np.bincount(person, right), listed, stream=stream
    )
    return replace(estimate, draws=right_B / listed_B, identities=len(listed))


def _pooled(estimates: list[Estimate], sizes: list[int]) -> Estimate:
    if not estimates or any(estimate.value is None for estimate in estimates):
        return Estimate(None, "Not every group has a value.")
    value = float(np.average(np.array([estimate.value for estimate in estimates]), weights=sizes))
    draws = [estimate.draws for estimate in estimates if estimate.draws is not None]
    pooled = np.average(draws, axis=0, weights=sizes) if draws else None
    return Estimate(value, "", pooled, sum(estimate.identities for estimate in estimates))
