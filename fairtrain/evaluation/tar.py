"""TAR at FAR over all pairs, by group and for masked faces, as the MFR challenge measures it."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairtrain.errors import InputError
from fairtrain.evaluation.collapse import collapsed
from fairtrain.evaluation.cosines import as_array
from fairtrain.evaluation.intervals import Estimate
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import Result, join_notes, metric_scores, scored
from fairtrain.evaluation.threshold import missing_pairs, support_note
from fairtrain.evaluation.verification import count_accepts, divide
from fairtrain.scores import ALL

_PINNED = "Each group's threshold is set to give the same rate, so their spread says nothing."


def tar_at_far(people: People, far: float, intervals: bool = False) -> Result:
    """`tar` and the achieved `far`: for each group within itself, at its own threshold, and for All.

    The array `threshold` has each group's threshold and then All's.
    """
    collapse = collapsed(people)
    parts = {
        name: _measure(group, far, intervals, collapse.get(name), stream)
        for stream, (name, group) in enumerate(people.by_group(), 1)
    }
    tar, achieved, threshold = _measure(people, far, intervals, collapse.get(ALL))
    parts[ALL] = replace(tar, note=join_notes(tar.note, people.group_note)), achieved, threshold
    scores = [
        *metric_scores("tar", {name: part[0] for name, part in parts.items()}),
        *metric_scores("far", {name: part[1] for name, part in parts.items()}, _PINNED),
    ]
    return Result(scores, {"threshold": np.array([part[2] for part in parts.values()])})


def masked_tar(people: People, masked: Any, far: float, intervals: bool = False) -> Result:
    """`masked_tar`: every masked image against every unmasked one. `masked` has a flag for each embedding."""
    flags = as_array(masked).astype(bool)
    if flags.shape != people.rows.shape:
        raise InputError(f"There are {len(people.rows):,} embeddings but {flags.size:,} mask flags.")
    sided = replace(people, side=flags[people.rows])
    tar, _, threshold = _measure(sided, far, intervals, collapsed(people).get(ALL))
    return Result([scored("masked_tar", ALL, tar)], {"threshold": np.array([threshold])})


def _measure(
    people: People, far: float, intervals: bool, collapse: str | None, stream: int = 0
) -> tuple[Estimate, Estimate, float]:
    genuine, impostors = int(people.genuine_pairs.sum()), people.impostor_total
    note = support_note(far, impostors)
    if reason := missing_pairs(genuine, impostors):
        return Estimate(None, reason), Estimate(None, reason), np.nan
    if collapse:
        return Estimate.spoiled(collapse), Estimate.spoiled(collapse), np.nan
    accepts = count_accepts(people, far, intervals)
    if reason := accepts.no_true_rate:
        return Estimate.spoiled(reason), Estimate.spoiled(reason), np.nan
    draws = None
    if accepts.resamplable:
        shift, (true_BT, genuine_B) = accepts.resample(accepts.true_CT, people.genuine_pairs, stream=stream)
        draws = divide(shift.read(true_BT), genuine_B)
    tar = Estimate(accepts.true_accepts / genuine, note, draws, int(np.count_nonzero(people.genuine_pairs)))
    if reason := accepts.no_false_rate:
        return tar, Estimate(None, reason, degenerate=accepts.tied), accepts.threshold
    return tar, Estimate(accepts.false_accepts / impostors, note), accepts.threshold
