"""TAR at FAR over all pairs, by group and for masked faces, as the MFR challenge measures it."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairtrain.errors import InputError
from fairtrain.evaluation.collapse import collapsed
from fairtrain.evaluation.counting.cosines import as_array
from fairtrain.evaluation.counting.survey import Cut, survey
from fairtrain.evaluation.counting.threshold import check_rate, missing_pairs
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import Result, join_notes, with_summaries
from fairtrain.intervals import Estimate
from fairtrain.scores import ALL

_PINNED = "Each group's threshold is set to give the same rate, so their spread says nothing."


def tar_cuts(people: People, far: float, intervals: bool) -> list[Cut]:
    cuts = [Cut(name, check_rate(far), intervals=intervals) for name in (*people.group_names, ALL)]
    return [cut for cut in cuts if not _no_rate(people, cut.group, collapsed(people))]


def tar_at_far(people: People, far: float, intervals: bool = False) -> Result:
    """`tar` and the achieved `far`: for each group within itself, at its own threshold, and for All.

    The array `threshold` has each group's threshold and then All's.
    """
    survey(people, tar_cuts(people, far, intervals))
    parts = {
        name: _measure(people, Cut(name, far, intervals=intervals), collapsed(people))
        for name in (*people.group_names, ALL)
    }
    tar, achieved, threshold = parts[ALL]
    parts[ALL] = replace(tar, note=join_notes(tar.note, people.group_note)), achieved, threshold
    estimates = with_summaries("tar", {name: part[0] for name, part in parts.items()})
    estimates |= with_summaries("far", {name: part[1] for name, part in parts.items()}, _PINNED)
    return Result.of(estimates, {"threshold": np.array([part[2] for part in parts.values()])})


def masked_tar(people: People, masked: Any, far: float, intervals: bool = False) -> Result:
    """`masked_tar`: every masked image against every unmasked one. `masked` has a flag for each embedding."""
    flags = as_array(masked).astype(bool)
    if flags.shape != people.rows.shape:
        raise InputError(f"There are {len(people.rows):,} embeddings but {flags.size:,} mask flags.")
    sided, cut = replace(people, side=flags[people.rows]), Cut(ALL, check_rate(far), intervals=intervals)
    tar, _, threshold = _measure(sided, cut, collapsed(people))
    return Result.of({("masked_tar", ALL): tar}, {"threshold": np.array([threshold])})


def _no_rate(people: People, name: str, collapse: dict[str, str]) -> Estimate | None:
    if reason := missing_pairs(*people.pairs_within(name)):
        return Estimate(None, reason)
    return Estimate.spoiled(collapse[name]) if name in collapse else None


def _measure(everyone: People, cut: Cut, collapse: dict[str, str]) -> tuple[Estimate, Estimate, float]:
    if missing := _no_rate(everyone, cut.group, collapse):
        return missing, missing, np.nan
    (accepts,) = survey(everyone, [cut])
    if reason := accepts.no_true_rate:
        return Estimate.spoiled(reason), Estimate.spoiled(reason), np.nan
    people, (genuine, impostors) = accepts.people, everyone.pairs_within(cut.group)
    draws = None
    if accepts.resamplable and not accepts.tied:
        draws = accepts.at_own_threshold(accepts.true_rates(people.members(ALL)))
    tar = Estimate(
        accepts.true_accepts / genuine, accepts.note, draws, people.support(people.genuine_pairs > 0)
    )
    if reason := accepts.no_false_rate:
        return tar, Estimate(None, reason, degenerate=accepts.tied), accepts.threshold
    return tar, Estimate(accepts.false_accepts / impostors, accepts.note), accepts.threshold
