"""The all-pairs protocol of "MixFairFace" (AAAI 2023): each identity's rates at one global threshold."""

import math
from dataclasses import replace

import numpy as np

from fairtrain.evaluation.collapse import collapsed
from fairtrain.evaluation.intervals import Estimate, spread_interval
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import NOBODY, Result, join_notes, metric_scores, scored
from fairtrain.evaluation.threshold import missing_pairs, support_note
from fairtrain.evaluation.verification import Accepts, count_accepts, divide
from fairtrain.scores import ALL, Score

# C: identities, G: groups and then All, T: thresholds, B: resamples


def all_pairs(people: People, fpr: float, intervals: bool = False) -> Result:
    """`atpr`, `afpr`, `ifpr_std`, `fpr_ratio` and `threshold`, over every pair, across groups too.

    The arrays `itpr`, `ifpr` (NaN where undefined) and `group` have an entry for each identity, in sorted
    order. `pairs` counts the genuine and the impostor pairs, and `accepts` those of each that are accepted.
    There are no arrays if no threshold gives the rate.
    """
    note = support_note(fpr, people.impostor_total)
    if people.impostor_total == 0:
        return _undefined(people, missing_pairs(0, 0))
    if reason := collapsed(people).get(ALL):
        return _undefined(people, reason)
    accepts = count_accepts(people, fpr, intervals)
    if reason := accepts.no_true_rate:
        return _undefined(people, reason)
    itpr_CT = divide(accepts.true_CT, people.genuine_pairs[:, None])
    ifpr_CT = accepts.false_CT / people.impostor_pairs[:, None]
    itpr = itpr_CT[:, accepts.main]
    ifpr = np.full(len(itpr), np.nan) if accepts.no_false_rate else ifpr_CT[:, accepts.main]
    draws = _draws(accepts, itpr_CT, ifpr_CT) if accepts.resamplable else {}

    def mean(metric: str, name: str, values: np.ndarray, if_none: str) -> Estimate:
        values = values[people.members(name) & ~np.isnan(values)]
        if people.no_value(name) or len(values) == 0:
            return Estimate(None, people.no_value(name) or if_none)
        remark = join_notes(note, people.group_note if name == ALL else "")
        return Estimate(float(values.mean()), remark, draws.get((metric, name)), len(values))

    names, no_spread = (*people.group_names, ALL), _no_spread(accepts)
    atpr = {name: mean("atpr", name, itpr, missing_pairs(0, 1)) for name in names}
    afpr = {name: mean("afpr", name, ifpr, accepts.no_false_rate) for name in names}
    spread = Estimate(float(ifpr.std()), note, draws.get(("ifpr_std", ALL)), len(ifpr))
    threshold = Estimate(accepts.threshold, note, draws.get(("threshold", ALL)), len(ifpr), proportion=False)
    scores = [
        *metric_scores("atpr", atpr),
        *metric_scores("afpr", afpr, no_spread),
        scored("ifpr_std", ALL, Estimate(None, no_spread) if no_spread else spread),
        _ratio({name: afpr[name] for name in people.group_names}, note, no_spread),
        scored("threshold", ALL, threshold),
    ]
    arrays = {
        "itpr": itpr,
        "ifpr": ifpr,
        "pairs": np.array([people.genuine_pairs.sum(), people.impostor_total]),
        "accepts": np.array([accepts.true_accepts, accepts.false_accepts]),
    }
    return Result(scores, arrays | people.group_arrays)


def _undefined(people: People, reason: str) -> Result:
    """Every score rests on the one threshold, so none outlives it."""
    estimates = dict.fromkeys((*people.group_names, ALL), Estimate.spoiled(reason))
    scores = [*metric_scores("atpr", estimates), *metric_scores("afpr", estimates)]
    return Result(
        scores + [Score(name, ALL, None, reason) for name in ("ifpr_std", "fpr_ratio", "threshold")]
    )


def _no_spread(accepts: Accepts) -> str:
    """Why a spread of false positive rates would mean nothing, if that is so."""
    if accepts.no_false_rate:
        return accepts.no_false_rate
    if len(accepts.people.group) == 2:
        return "Two people share every false accept, so their rates are equal for any network."
    return NOBODY if accepts.people.genuine_pairs.any() and not accepts.true_accepts else ""


def _ratio(afpr: dict[str, Estimate], note: str, no_spread: str) -> Score:
    """The largest aFPR of a group over the smallest."""
    if len(afpr) < 2:
        return Score("fpr_ratio", ALL, None, "The ratio needs two groups.")
    if reason := no_spread or join_notes(*(each.note for each in afpr.values() if each.value is None)):
        return Score("fpr_ratio", ALL, None, reason)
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
