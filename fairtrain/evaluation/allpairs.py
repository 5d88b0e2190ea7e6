"""The all-pairs protocol of "MixFairFace" (AAAI 2023): each identity's rates at one global threshold."""

import math
from dataclasses import replace

import numpy as np

from fairtrain.evaluation.intervals import Estimate, spread_interval
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import Result, group_scores, join_notes, scored
from fairtrain.evaluation.threshold import missing_pairs, support_note
from fairtrain.evaluation.verification import Accepts, count_accepts, divide
from fairtrain.scores import ALL, METRICS, Score

# C: identities, G: groups and then All, T: thresholds, B: resamples


def all_pairs(people: People, fpr: float, intervals: bool = False) -> Result:
    """`atpr`, `afpr`, `ifpr_std`, `fpr_ratio` and `threshold`, over every pair, across groups too.

    The arrays `itpr` (NaN for a single image), `ifpr` and `group` have an entry for each identity, in sorted
    order. `pairs` counts the genuine and the impostor pairs, and `accepts` those of each that are accepted.
    """
    note = support_note(fpr, people.impostor_total)
    if people.impostor_total == 0:
        metrics = [name for name, metric in METRICS.items() if metric.protocol == "allpairs"]
        return Result([Score(metric, ALL, None, missing_pairs(0, 0)) for metric in metrics])
    accepts = count_accepts(people, fpr, intervals)
    itpr_CT = divide(accepts.true_CT, people.genuine_pairs[:, None])
    ifpr_CT = accepts.false_CT / people.impostor_pairs[:, None]
    itpr, ifpr = itpr_CT[:, accepts.main], ifpr_CT[:, accepts.main]
    draws = _draws(accepts, itpr_CT, ifpr_CT) if accepts.resamplable else {}

    def mean(metric: str, name: str, values: np.ndarray) -> Estimate:
        values = values[people.members(name) & ~np.isnan(values)]
        remark = join_notes(note, people.group_note if name == ALL else "")
        if len(values) == 0:
            return Estimate(None, missing_pairs(0, 1))
        return Estimate(float(values.mean()), remark, draws.get((metric, name)), len(values))

    scores = []
    for metric, values in (("atpr", itpr), ("afpr", ifpr)):
        scores += group_scores(metric, {name: mean(metric, name, values) for name in people.group_names})
        scores.append(scored(metric, ALL, mean(metric, ALL, values)))
    spread = Estimate(float(ifpr.std()), note, draws.get(("ifpr_std", ALL)), len(ifpr))
    threshold = Estimate(accepts.threshold, note, draws.get(("threshold", ALL)), len(ifpr), proportion=False)
    scores += [
        scored("ifpr_std", ALL, spread),
        _ratio({name: mean("afpr", name, ifpr) for name in people.group_names}, note),
        scored("threshold", ALL, threshold),
    ]
    arrays = {
        "itpr": itpr,
        "ifpr": ifpr,
        "pairs": np.array([people.genuine_pairs.sum(), people.impostor_total]),
        "accepts": np.array([accepts.true_CT[:, accepts.main].sum(), accepts.false_accepts]),
    }
    return Result(scores, arrays | people.group_arrays)


def _ratio(afpr: dict[str, Estimate], note: str) -> Score:
    """The largest aFPR of a group over the smallest."""
    if len(afpr) < 2:
        return Score("fpr_ratio", ALL, None, "The ratio needs two groups.")
    if clean := [name for name, estimate in afpr.items() if not estimate.value]:
        return Score(
            "fpr_ratio", ALL, None, f"No false accept in {', '.join(clean)}, so the ratio is unbounded."
        )
    values = np.array([estimate.value for estimate in afpr.values()])
    score = Score("fpr_ratio", ALL, float(values.max() / values.min()), note)
    if not all(estimate.has_interval for estimate in afpr.values()):
        return score
    # To first order, a logarithm's error is the relative error.
    errors_BG = np.stack([estimate.errors for estimate in afpr.values()], 1) / values
    low, high = spread_interval(np.log(values), errors_BG, lambda rows: np.ptp(rows, axis=-1))
    return replace(score, low=math.exp(low), high=math.exp(high))


def _draws(accepts: Accepts, itpr_CT: np.ndarray, ifpr_CT: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
    """Each metric's value in every resample, by metric and group."""
    people = accepts.people
    names = (*people.group_names, ALL)
    member_CG = np.stack([people.members(name) for name in names], 1)
    ifpr = ifpr_CT[:, accepts.main]
    # An identity moves a mean of iFPRs by its own, and as the impostor in other identities' false accepts.
    # The last column is for the mean squared iFPR, where the others' part counts twice.
    weight_CG = np.column_stack([member_CG, 2 * ifpr]) / people.impostor_pairs[:, None]
    influence_CG = np.column_stack([member_CG, ifpr]) * ifpr[:, None]
    for one, other in accepts.confused():
        np.add.at(influence_CG, one, weight_CG[other])
        np.add.at(influence_CG, other, weight_CG[one])
    shift, (itpr_BGT, defined_BG, influence_BG, images_B) = accepts.resample(
        member_CG[:, :, None] * np.nan_to_num(itpr_CT)[:, None],
        member_CG & (people.genuine_pairs > 0)[:, None],
        influence_CG,
        people.sizes,
    )
    growth_B = images_B / len(people.labels)
    change_BG = divide(influence_BG, influence_CG.sum(0), otherwise=1)
    draws = {("threshold", ALL): shift.read(accepts.thresholds_T)}
    for index, name in enumerate(names):
        change_B = (change_BG[:, index] / np.sqrt(growth_B)) ** accepts.power
        draws["atpr", name] = divide(shift.read(itpr_BGT[:, index]), defined_BG[:, index])
        draws["afpr", name] = shift.read(ifpr_CT[member_CG[:, index]].mean(0)) * change_B
    square_B = shift.read(np.square(ifpr_CT).mean(0)) * (change_BG[:, -1] ** 1.5 / growth_B) ** accepts.power
    draws["ifpr_std", ALL] = np.sqrt((square_B - draws["afpr", ALL] ** 2).clip(0))
    return draws
