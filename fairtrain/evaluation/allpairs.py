"""The all-pairs protocol of "MixFairFace" (AAAI 2023): each identity's rates at one global threshold."""

import numpy as np

from fairtrain.evaluation.audit.spreads import MAX_MIN, Term, spread_of
from fairtrain.evaluation.collapse import no_shared_threshold
from fairtrain.evaluation.counting.accepts import Accepts
from fairtrain.evaluation.counting.survey import Cut, survey
from fairtrain.evaluation.counting.threshold import missing_pairs
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import NOBODY, Result, join_notes, with_summaries
from fairtrain.intervals import Estimate, divide
from fairtrain.scores import ALL

# C: identities, S: strata, K: folds, G: groups and then All, B: draws

_TAIL_IDENTITIES = 150
"""The intervals of the threshold and of `ifpr_std` need more: both rest on the few most confused people."""
_SPREAD_ALLOWANCE = 1.3
"""Those people are mostly confused with each other, which `_mean_changes` cannot see. From simulation."""


def all_pairs_cuts(people: People, fpr: float, intervals: bool, threshold: float | None) -> list[Cut]:
    cut = Cut.shared(fpr, threshold, intervals, people.score_unit)
    return [] if no_shared_threshold(people) else [cut]


def all_pairs(people: People, fpr: float, intervals: bool = False, threshold: float | None = None) -> Result:
    """`atpr`, `afpr`, `ifpr_std`, `fpr_ratio` and `threshold`, over every pair, across groups too.

    The threshold is set to give `fpr`, unless one is given. The arrays `itpr`, `ifpr` (NaN where undefined)
    and `group` have an entry for each identity, in sorted order. `pairs` counts the genuine and the impostor
    pairs, and `accepts` those of each that are accepted. There are no arrays if no threshold gives the rate.
    """
    if not (cuts := all_pairs_cuts(people, fpr, intervals, threshold)):
        return undefined_all_pairs(people.group_names, no_shared_threshold(people))
    (accepts,) = survey(people, cuts)
    if reason := accepts.no_true_rate:
        return undefined_all_pairs(people.group_names, reason)
    itpr, note = divide(accepts.true_C, people.genuine_pairs), accepts.note
    ifpr = accepts.false_CS.sum(1) / people.impostor_pairs * (np.nan if accepts.no_false_rate else 1)
    draws = _draws(accepts) if accepts.resamplable and not accepts.tied else {}

    def mean(metric: str, name: str, values: np.ndarray, if_none: str) -> Estimate:
        members = people.members(name) & ~np.isnan(values)
        if people.no_value(name) or not members.any():
            return Estimate(None, people.no_value(name) or if_none)
        remark = join_notes(note, people.group_note if name == ALL else "")
        return Estimate(
            float(values[members].mean()), remark, draws.get((metric, name)), people.support(members)
        )

    names, no_spread = (*people.group_names, ALL), _no_spread(accepts)
    atpr = {name: mean("atpr", name, itpr, missing_pairs(0, 1)) for name in names}
    afpr = {name: mean("afpr", name, ifpr, accepts.no_false_rate) for name in names}
    everyone = len(people.group) if len(people.group) >= _TAIL_IDENTITIES else 0
    spread = Estimate(float(ifpr.std()), note, draws.get(("ifpr_std", ALL)), everyone)
    estimates = with_summaries("atpr", atpr) | with_summaries("afpr", afpr, no_spread)
    estimates["ifpr_std", ALL] = Estimate(None, no_spread) if no_spread else spread
    estimates["fpr_ratio", ALL] = _ratio({name: afpr[name] for name in people.group_names}, note, no_spread)
    estimates["threshold", ALL] = Estimate(
        accepts.threshold * people.score_unit, note, draws.get(("threshold", ALL)), everyone, proportion=False
    )
    arrays = {
        "pairs": np.array([people.genuine_pairs.sum(), people.impostor_total]),
        "accepts": np.array([accepts.true_accepts, accepts.false_accepts]),
    }
    return Result.of(estimates, arrays | people.identity_arrays(itpr=itpr, ifpr=ifpr))


def undefined_all_pairs(group_names: tuple[str, ...], reason: str) -> Result:
    """Every score rests on the one threshold, so none outlives it."""
    spoiled = Estimate.spoiled(reason)
    by_group = dict.fromkeys((*group_names, ALL), spoiled)
    single = {(name, ALL): spoiled for name in ("ifpr_std", "fpr_ratio", "threshold")}
    return Result.of(with_summaries("atpr", by_group) | with_summaries("afpr", by_group) | single)


def _no_spread(accepts: Accepts) -> str:
    """Why a spread of false positive rates would mean nothing, if that is so."""
    if accepts.no_false_rate:
        return accepts.no_false_rate
    if len(accepts.people.group) == 2:
        return "Two people share every false accept, so their rates are equal for any network."
    return NOBODY if accepts.people.genuine_pairs.any() and not accepts.true_accepts else ""


def _ratio(afpr: dict[str, Estimate], note: str, no_spread: str) -> Estimate:
    """The largest aFPR of a group over the smallest."""
    if len(afpr) < 2:
        return Estimate(None, "The ratio needs two groups.")
    if reason := no_spread or join_notes(*(each.note for each in afpr.values() if each.value is None)):
        return Estimate(None, reason)
    return spread_of(MAX_MIN, [Term(1, "false accept", afpr)], note)


def _draws(accepts: Accepts) -> dict[tuple[str, str], np.ndarray]:
    """Each metric's value in every draw, by metric and group."""
    people, flanks = accepts.people, accepts.flanks
    names, each_alike = (*people.group_names, ALL), divide(np.ones(1), people.genuine_pairs, 0)
    draws = {
        ("atpr", name): accepts.at_own_threshold(accepts.true_rates(people.members(name), each_alike))
        for name in names
    }
    shift_B = accepts.shift_B * (flanks.slope if flanks else 0)
    draws["threshold", ALL] = (accepts.threshold + shift_B) * people.score_unit
    if accepts.no_false_rate:
        return draws
    member_CG = np.stack([people.members(name) for name in names], 1)

    def measures(false_CS: np.ndarray) -> np.ndarray:
        """Each aFPR, and then the iFPRs' standard deviation."""
        ifpr = false_CS.sum(1) / people.impostor_pairs
        return np.r_[ifpr @ member_CG / member_CG.sum(0), ifpr.std()]

    values, ifpr = measures(accepts.false_CS), accepts.false_CS.sum(1) / people.impostor_pairs
    changes_BG = _mean_changes(accepts, np.column_stack([member_CG, member_CG[:, -1]]), ifpr)
    # The last is of the mean square, from which the standard deviation's follows.
    changes_BG[:, -1] = divide(changes_BG[:, -1] / 2 - values[-2] * changes_BG[:, -2], values[-1:], 0)
    if flanks:
        changes_BG -= np.outer(accepts.shift_B, values * flanks.elasticity(*map(measures, flanks.false_2CS)))
    changes_BG[:, -1] *= _SPREAD_ALLOWANCE
    keys = [*(("afpr", name) for name in names), ("ifpr_std", ALL)]
    return draws | dict(zip(keys, (values + changes_BG).T, strict=True))


def _mean_changes(accepts: Accepts, member_CG: np.ndarray, ifpr: np.ndarray) -> np.ndarray:
    """At a fixed threshold, each draw's change in the members' mean iFPR; in the last column, mean square.

    An identity moves such a mean by its own iFPR, and as the impostor in other identities' false accepts.
    For that second part, the false accepts of one stratum are given their average weight.
    """
    people, false_CS = accepts.people, accepts.false_CS
    power_G = np.r_[np.ones(member_CG.shape[1] - 1), 2]
    share_CG = member_CG / member_CG.sum(0)
    term_CG = share_CG * ifpr[:, None] ** power_G
    mean_G = term_CG.sum(0)
    weight_SG = divide(people.stratum_sums(term_CG * power_G), false_CS.sum(0)[:, None], 0)
    as_impostor_CG = false_CS @ weight_SG - np.outer(people.sizes / len(people.labels), mean_G * power_G)
    peculiar_CKS = accepts.peculiar_CSK.transpose(0, 2, 1)
    peculiar_CKG = (
        peculiar_CKS @ weight_SG + peculiar_CKS.sum(2, keepdims=True) * weight_SG[people.stratum, None]
    )
    return people.resamples.changes(people.group, term_CG - share_CG * mean_G + as_impostor_CG, peculiar_CKG)
