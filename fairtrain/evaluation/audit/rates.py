"""False match and false non-match rates within each group at one shared threshold, and what follows."""

import math
from dataclasses import replace

import numpy as np

from fairtrain.errors import InputError
from fairtrain.evaluation.audit.listed import Listed
from fairtrain.evaluation.audit.spreads import JOINT, SINGLE, Term, spread_of
from fairtrain.evaluation.audit.tally import (
    Counts,
    Tally,
    tally_cuts,
    tally_listed,
    tally_people,
    why_no_tally,
)
from fairtrain.evaluation.counting.scanning import EDGES
from fairtrain.evaluation.counting.survey import Cut
from fairtrain.evaluation.counting.threshold import FEW_FALSE_ACCEPTS, TIED, missing_pairs
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import NOBODY, Result, join_notes, with_summaries
from fairtrain.intervals import Estimate, Estimates, wilson
from fairtrain.scores import ALL, ALPHA, CHANCE_DEVIATIONS

_ERRORS = {"fmr": "false match", "fnmr": "false non-match"}
_COUNTS = {"fmr": "false_matches", "fnmr": "false_non_matches"}
_STORED_BINS = 400


def error_rate_cuts(people: People, fpr: float, intervals: bool, threshold: float | None) -> list[Cut]:
    cut = Cut.shared(fpr, threshold, intervals, people.score_unit)
    return [] if why_no_tally(people) else tally_cuts(people, cut)


def error_rates(
    compared: People | Listed,
    fpr: float,
    intervals: bool = False,
    threshold: float | None = None,
    alpha: float = ALPHA,
) -> Result:
    """`fmr`, `fnmr` and `eer` by group, the error counts, and the measures of how unequal the rates are.

    The threshold is set to give `fpr` over all impostor pairs, unless one is given. `alpha` is the weight of
    false matches in `fdr`, `inequity_rate` and `garbe`. Listed pairs get no intervals.

    The arrays are missing if no threshold gives the rate. Beside `threshold` and `group_names`, they are:

    - `counts`: for each group and then All, its genuine pairs, impostor pairs, false non-matches and false
      matches.
    - `matrix_false_matches` and `matrix_pairs`, between each two groups. `matrix_bound` is an upper bound on
      the rate where there are too few false matches to measure it, and NaN elsewhere.
    - `histograms`: for each group, or for All if there is none, of its genuine and of its impostor scores
      between `edges`. `calibrated` says whether those are other than cosines.
    """
    if not 0 <= alpha <= 1:
        raise InputError(f"alpha, the weight of false matches, must be from 0 to 1, not {alpha}.")
    cut = Cut.shared(fpr, threshold, intervals, compared.score_unit)
    if reason := why_no_tally(compared):
        return undefined_rates(compared.group_names, reason)
    tally = tally_people(compared, cut) if isinstance(compared, People) else tally_listed(compared, cut)
    total = tally.counts[ALL]
    # A tie below all genuine pairs hides no false non-match.
    no_fnmr = TIED if tally.tied and (total.false_non_matches or not total.genuine_pairs) else ""
    no_fmr = TIED if tally.tied else ""
    if cut.rate is not None and not total.false_matches:
        no_fmr = no_fmr or join_notes("No false match at this rate.", tally.note)
    rates = {
        "fmr": {name: _rate(tally, "fmr", name, no_fmr) for name in tally.counts},
        "fnmr": {name: _rate(tally, "fnmr", name, no_fnmr) for name in tally.counts},
        "eer": {name: _eer(tally, name) for name in tally.counts},
    }
    estimates = _measures(rates, tally.counts, alpha, "" if _recognises(total) else NOBODY, tally.note)
    return Result.of(estimates, {} if no_fnmr else _arrays(tally, compared))


def undefined_rates(group_names: tuple[str, ...], reason: str) -> Result:
    spoiled = dict.fromkeys((*group_names, ALL), Estimate.spoiled(reason))
    counts = dict.fromkeys(spoiled, Counts(0, 0, 0, 0))
    return Result.of(_measures(dict.fromkeys(("fmr", "fnmr", "eer"), spoiled), counts, ALPHA, reason, ""))


def _rate(tally: Tally, metric: str, name: str, spoiled: str) -> Estimate:
    own = tally.counts[name]
    pairs = own.impostor_pairs if metric == "fmr" else own.genuine_pairs
    if name != ALL and tally.no_value:
        return Estimate(None, tally.no_value)
    if not pairs:
        return Estimate(None, missing_pairs(0, int(metric == "fnmr")))
    if spoiled:
        return Estimate.spoiled(spoiled)
    note = join_notes(tally.note, tally.group_note if name == ALL else "")
    value = getattr(own, _COUNTS[metric]) / pairs
    return replace(tally.resampled.get((metric, name), Estimate(None)), value=value, note=note)


def _eer(tally: Tally, name: str) -> Estimate:
    return tally.eer.get(name) or Estimate(None, missing_pairs(*tally.counts[name][:2]))


def _recognises(total: Counts) -> bool:
    """Whether genuine pairs are accepted clearly more often than impostor pairs, if there are any."""
    if not total.genuine_pairs:
        return True
    chance = total.false_matches / total.impostor_pairs
    error = math.sqrt(chance * (1 - chance) / total.genuine_pairs)
    return 1 - total.false_non_matches / total.genuine_pairs > chance + CHANCE_DEVIATIONS * error


def _measures(
    rates: dict[str, dict[str, Estimate]], counts: dict[str, Counts], alpha: float, no_spread: str, note: str
) -> Estimates:
    found: Estimates = {}
    for metric, by_group in rates.items():
        found |= with_summaries(metric, by_group, no_spread)
    for metric, count in _COUNTS.items():
        for name, rate in rates[metric].items():
            found[count, name] = Estimate(
                None if rate.value is None else getattr(counts[name], count), rate.note
            )
    groups = [name for name in counts if name != ALL]
    kept = [name for name in groups if counts[name].genuine_pairs and counts[name].impostor_pairs]
    if left_out := [name for name in groups if name not in kept]:
        note = join_notes(
            note, f"Leaves out groups without genuine or impostor pairs: {', '.join(left_out)}."
        )
    if len(kept) < 2:
        no_spread = no_spread or "It takes two groups that have genuine and impostor pairs."

    def measure(spread: str, **weights: float) -> Estimate:
        terms = [
            Term(weight, _ERRORS[metric], {name: rates[metric][name] for name in kept})
            for metric, weight in weights.items()
            if weight
        ]
        missing = [rate.note for term in terms for rate in term.rates.values() if rate.value is None]
        if reason := join_notes(*missing) or no_spread:
            return Estimate(None, reason)
        return spread_of((SINGLE | JOINT)[spread], terms, note)

    for metric in _ERRORS:
        found |= {(f"{metric}_{spread}", ALL): measure(spread, **{metric: 1}) for spread in SINGLE}
    return found | {(name, ALL): measure(name, fmr=alpha, fnmr=1 - alpha) for name in JOINT}


def _arrays(tally: Tally, compared: People | Listed) -> dict[str, np.ndarray]:
    false_GG, pairs_GG, trials_GG = tally.matrix_3GG
    bound_GG = np.full(false_GG.shape, np.nan)
    for cell in zip(*np.nonzero((false_GG < FEW_FALSE_ACCEPTS) & (pairs_GG > 0)), strict=True):
        bound_GG[cell] = wilson(false_GG[cell] / pairs_GG[cell], trials_GG[cell])[1]
    filled = np.flatnonzero(tally.histograms.any((0, 1)))
    start, stop = (filled[0], filled[-1] + 1) if len(filled) else (0, 1)
    starts = np.arange(start, stop, math.ceil((stop - start) / _STORED_BINS))
    return {
        "threshold": np.array(tally.threshold * compared.score_unit),
        "group_names": np.array(compared.group_names, str),
        "counts": np.array(list(tally.counts.values())),
        "matrix_false_matches": false_GG,
        "matrix_pairs": pairs_GG,
        "matrix_bound": bound_GG,
        "histograms": np.add.reduceat(tally.histograms[..., :stop], starts, axis=-1),
        "edges": EDGES[np.r_[starts, stop]] * compared.score_unit,
        "calibrated": np.array(compared.calibration is not None),
    }
