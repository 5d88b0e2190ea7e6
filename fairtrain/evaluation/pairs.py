"""Ten-fold accuracy on listed pairs, as LFW and RFW are scored."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairtrain.data.faceset import Pairs
from fairtrain.evaluation.counting.cosines import as_array, cosines, unit_rows
from fairtrain.evaluation.counting.resampling import Resamples
from fairtrain.evaluation.results import Result, join_notes, with_summaries
from fairtrain.intervals import Estimate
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
    first_accepting = np.searchsorted(grid, distance, side="right")
    estimates, folds = {}, np.full((len(lists), FOLDS), np.nan)
    for index, (name, listed) in enumerate(lists.items()):
        if reason := _why_undefined(first_accepting[listed], same[listed]):
            estimates[name] = Estimate(None, reason)
            continue
        parts, note = _folds(listed, same)
        right = _cross_validate(first_accepting, same, parts, len(grid))
        folds[index] = [fold.mean() for fold in right]
        estimates[name] = Estimate(float(folds[index].mean()), note)
        if owner is not None:
            owners = owner[np.concatenate(parts)]
            estimates[name] = _with_draws(estimates[name], np.concatenate(right), owners, index)
    metric = "accuracy_fine" if fine else "accuracy"
    arrays = {"folds": folds, "group_names": np.array(list(lists))}
    if pairs.group is None:
        overall = replace(estimates[ALL], note=join_notes(estimates[ALL].note, "The set has no groups."))
        return Result.of({(metric, ALL): overall}, arrays)
    overall = _pooled(list(estimates.values()), [len(listed) for listed in lists.values()])
    return Result.of(with_summaries(metric, estimates | {ALL: overall}), arrays)


def _why_undefined(first_accepting: np.ndarray, same: np.ndarray) -> str:
    if len(same) < FOLDS:
        return f"Ten folds need at least ten pairs, not {len(same)}."
    if (rarer := min(same.sum(), (~same).sum())) < FOLDS:
        return f"Ten folds need at least ten pairs of each kind, genuine and impostor, not {rarer}."
    if np.ptp(first_accepting) == 0:
        return "Every pair is equally alike, so no threshold tells them apart."
    return ""


def _folds(listed: np.ndarray, same: np.ndarray) -> tuple[list[np.ndarray], str]:
    """Ten runs of the list or, if one of those would hold one kind of pair, a tenth of each kind for each."""
    folds = np.array_split(listed, FOLDS)
    if all(0 < same[fold].sum() < len(fold) for fold in folds):
        return folds, ""
    genuine, impostor = (np.array_split(listed[same[listed] == kind], FOLDS) for kind in (True, False))
    note = "The list is not in ten mixed folds, so each fold took a tenth of each kind of pair."
    return [np.concatenate(both) for both in zip(genuine, impostor, strict=True)], note


def _cross_validate(
    first_accepting: np.ndarray, same: np.ndarray, folds: list[np.ndarray], thresholds: int
) -> list[np.ndarray]:
    """For each fold, which pairs are judged rightly at the best threshold of the other folds."""
    # Raising the threshold past a pair wins one right answer if it is genuine, and loses one if not.
    gains = np.stack(
        [np.bincount(first_accepting[fold], 2 * same[fold] - 1, thresholds + 1) for fold in folds]
    )
    best = (gains.sum(0) - gains).cumsum(1)[:, :-1].argmax(1)
    return [(first_accepting[fold] <= level) == same[fold] for fold, level in zip(folds, best, strict=True)]


def _with_draws(estimate: Estimate, right: np.ndarray, owner: np.ndarray, stream: int) -> Estimate:
    """Resample pairs by their first identity. Accuracy is flat at its best threshold, so that stays put."""
    person = np.unique(owner, return_inverse=True)[1]
    listed = np.bincount(person)
    right_B, listed_B = (
        Resamples()
        .sums(np.full(len(listed), stream), np.column_stack([np.bincount(person, right), listed]))
        .T
    )
    return replace(estimate, draws=right_B / listed_B, identities=len(listed))


def _pooled(estimates: list[Estimate], sizes: list[int]) -> Estimate:
    if not estimates or any(estimate.value is None for estimate in estimates):
        return Estimate(None, "Not every group has a value.")
    value = float(np.average(np.array([estimate.value for estimate in estimates]), weights=sizes))
    draws = [estimate.draws for estimate in estimates if estimate.draws is not None]
    pooled = np.average(draws, axis=0, weights=sizes) if draws else None
    return Estimate(value, "", pooled, sum(estimate.identities for estimate in estimates))
