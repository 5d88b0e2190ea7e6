"""The errors that one threshold makes within each group, over all pairs of people or over listed pairs."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fairtrain.evaluation.audit.listed import Listed
from fairtrain.evaluation.collapse import collapsed_list, no_shared_threshold
from fairtrain.evaluation.counting.accepts import SHIFTS_T, Accepts, read
from fairtrain.evaluation.counting.bands import Steps
from fairtrain.evaluation.counting.scanning import histogram
from fairtrain.evaluation.counting.survey import Cut, equal_error_threshold, survey
from fairtrain.evaluation.counting.threshold import listed_threshold, missing_pairs, support_note
from fairtrain.evaluation.people import People
from fairtrain.intervals import DRAWS, Estimate, Estimates, divide
from fairtrain.scores import ALL

# G: groups, S: strata, T: thresholds, B: draws


class Counts(NamedTuple):
    genuine_pairs: int
    impostor_pairs: int
    false_non_matches: int
    false_matches: int


@dataclass(frozen=True, eq=False)
class Tally:
    threshold: float
    note: str
    """What to say beside everything that rests on the threshold."""
    tied: bool
    counts: dict[str, Counts]
    """For each group, and then for All."""
    eer: dict[str, Estimate]
    matrix_3GG: np.ndarray
    """Between each two groups: false matches, impostor pairs, and the independent trials among them."""
    histograms: np.ndarray
    """For each group, or for All if there is none: of the genuine scores, and of the impostor scores."""
    resampled: Estimates = field(default_factory=dict)
    """The draws of `fmr` and `fnmr`, without their values."""
    no_value: str = ""
    """Why no group can have a value, if so."""
    group_note: str = ""


def why_no_tally(compared: People | Listed) -> str:
    if isinstance(compared, People):
        return no_shared_threshold(compared)
    impostor = ~compared.same
    reasons = (
        collapsed_list(
            compared.cosines[impostor & compared.within(name)], "" if name == ALL else f" of {name}"
        )
        for name in (ALL, *compared.group_names)
    )
    return missing_pairs(1, int(impostor.sum())) or next(filter(None, reasons), "")


def tally_cuts(people: People, shared: Cut) -> list[Cut]:
    """The shared threshold, and then each equal-error threshold. Those also gather the histograms."""
    cuts = [shared]
    for name in (*people.group_names, ALL):
        genuine, impostors = people.pairs_within(name)
        if impostors:
            drawn = name != ALL or not people.group_names
            # Without a genuine pair there is no equal error, and any threshold serves for the histogram.
            cuts.append(Cut(name, None, None if genuine else 1.0, shared.intervals, drawn))
    return cuts


def tally_people(people: People, cut: Cut) -> Tally:
    cuts = tally_cuts(people, cut)
    shared, *others = survey(people, cuts)
    own = {each.group: accepts for each, accepts in zip(cuts[1:], others, strict=True)}
    groups, names = len(people.group_names), (*people.group_names, ALL)
    grouped = slice(people.stratum[-1] + 1 - groups, None)

    def between_groups(by_identity_CS: np.ndarray) -> np.ndarray:
        twice_within = people.stratum_sums(by_identity_CS)[grouped, grouped]
        return twice_within // (1 + np.eye(groups, dtype=int))

    sizes_S = np.bincount(people.stratum)
    others_CS = sizes_S - np.eye(len(sizes_S), dtype=int)[people.stratum]
    matrix = np.stack(
        list(map(between_groups, (shared.false_CS, people.impostor_pairs_by_fold.sum(2), others_CS)))
    )
    counts = {}
    for index, name in enumerate(names):
        genuine, impostors = people.pairs_within(name)
        false = shared.false_accepts if name == ALL else int(matrix[0, index, index])
        counts[name] = Counts(
            genuine, impostors, genuine - int(shared.true_C[people.members(name)].sum()), false
        )
    drawn = [own[name].histograms if name in own else None for name in people.group_names or names]
    return Tally(
        threshold=shared.threshold,
        note=shared.note,
        tied=shared.tied,
        counts=counts,
        eer={name: _eer(accepts) for name, accepts in own.items() if counts[name].genuine_pairs},
        matrix_3GG=matrix,
        histograms=np.stack(
            [_histograms(np.empty(0), np.empty(0)) if each is None else each for each in drawn]
        ),
        resampled=_resampled(shared, counts) if shared.resamplable and not shared.tied else {},
        no_value=people.no_value(names[0]),
        group_note=people.group_note,
    )


def _resampled(accepts: Accepts, counts: dict[str, Counts]) -> Estimates:
    people, flanks, found = accepts.people, accepts.flanks, {}
    for name, own in counts.items():
        members = people.members(name)
        if own.genuine_pairs:
            missed_B = 1 - accepts.at_own_threshold(accepts.true_rates(members))
            found["fnmr", name] = Estimate(
                None, "", missed_B, people.support(members & (people.genuine_pairs > 0))
            )
        if not own.impostor_pairs:
            continue
        stratum = slice(None) if name == ALL else int(people.stratum[members][0])
        change_B = accepts.change_B if name == ALL else accepts.pooled_change(members, stratum)
        pinned = flanks is not None and own.impostor_pairs == people.impostor_total
        if pinned:
            change_B = np.zeros(DRAWS)
        elif flanks:
            fewer, more = (false_CS[members][:, stratum].sum() + 2 for false_CS in flanks.false_2CS)
            change_B = change_B - flanks.elasticity(fewer, more) * accepts.shift_B
        size, draws = int(members.sum()), own.false_matches / own.impostor_pairs * (1 + change_B)
        found["fmr", name] = Estimate(
            None, "", draws, people.support(members), not pinned, trials=size * (size - 1) // 2
        )
    return found


def _eer(accepts: Accepts) -> Estimate:
    people = accepts.people
    fmr = accepts.false_accepts / people.impostor_total
    value = (fmr + 1 - accepts.true_accepts / int(people.genuine_pairs.sum())) / 2
    draws = np.full(DRAWS, value) if accepts.resamplable else None
    if accepts.flanks:
        fnmr_BT = 1 - accepts.true_rates(people.members(ALL))
        excess_BT = fmr * np.exp(accepts.change_B[:, None] - SHIFTS_T) - fnmr_BT
        index = (np.count_nonzero(excess_BT > 0, axis=1) - 1).clip(0, len(SHIFTS_T) - 2)
        below, above = read(excess_BT, index), read(excess_BT, index + 1)
        draws = read(fnmr_BT + excess_BT / 2, index + divide(below, below - above, 0).clip(0, 1))
    return Estimate(value, "", draws, people.support(people.genuine_pairs > 0))


def tally_listed(listed: Listed, cut: Cut) -> Tally:
    scores, same = listed.scores, listed.same
    threshold, tied, note = cut.threshold, False, ""
    if threshold is None:
        assert cut.rate is not None
        threshold, tied = listed_threshold(np.sort(scores[~same]), cut.rate)
        note = support_note(cut.rate, int((~same).sum()))
    counts, eer, histograms = {}, {}, {}
    for name in (*listed.group_names, ALL):
        genuine, impostor = (scores[listed.within(name) & kind] for kind in (same, ~same))
        counts[name] = Counts(len(genuine), len(impostor), *_errors(genuine, impostor, threshold))
        histograms[name] = _histograms(genuine, impostor)
        if len(genuine) and len(impostor):
            equal = equal_error_threshold(Steps.of(impostor), len(impostor), Steps.of(genuine))
            missed, false = _errors(genuine, impostor, equal)
            eer[name] = Estimate((missed / len(genuine) + false / len(impostor)) / 2)
    drawn = np.stack([histograms[name] for name in listed.group_names or [ALL]])
    tally = Tally(threshold, note, tied, counts, eer, _listed_matrix(listed, threshold), drawn)
    return tally if listed.group_names else replace(tally, group_note="The set has no groups.")


def _errors(genuine: np.ndarray, impostor: np.ndarray, threshold: float) -> tuple[int, int]:
    return int(np.count_nonzero(genuine <= threshold)), int(np.count_nonzero(impostor > threshold))


def _histograms(genuine: np.ndarray, impostor: np.ndarray) -> np.ndarray:
    return np.stack([histogram(genuine), histogram(impostor)])


def _listed_matrix(listed: Listed, threshold: float) -> np.ndarray:
    """Who is in a pair is not known, so listed pairs are taken for independent."""
    size = len(listed.group_names)
    one, other = listed.image_group[listed.first], listed.image_group[listed.second]
    impostor = ~listed.same & (one >= 0) & (other >= 0)
    matrix = np.zeros((3, size, size), np.int64)
    for counts, chosen in zip(
        matrix, (impostor & (listed.scores > threshold), impostor, impostor), strict=True
    ):
        np.add.at(counts, (one[chosen], other[chosen]), 1)
        counts += counts.T * (1 - np.eye(size, dtype=int))
    return matrix
