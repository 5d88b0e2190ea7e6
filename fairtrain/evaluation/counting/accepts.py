"""Each identity's true and false accepts at a threshold, and how they vary when identities are resampled."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairtrain.evaluation.counting.resampling import FOLDS
from fairtrain.evaluation.counting.threshold import TIED, support_note
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import join_notes
from fairtrain.intervals import DRAWS, divide
from fairtrain.scores import ALL

# C: identities, S: strata (the groups, and the people without one), K: folds, T: thresholds, B: draws

SHIFTS_T = np.linspace(-1.5, 1.5, 25)
"""The changes in the logarithm of the false accept rate that a resample's threshold may have to undo."""


@dataclass(frozen=True, eq=False)
class Flanks:
    """The false accepts at a higher and at a lower threshold, which tell how rates follow the threshold."""

    width: float
    false_2CS: np.ndarray

    @cached_property
    def _span(self) -> float:
        fewer, more = self.false_2CS.sum((1, 2)) / 2
        return math.log((more + 1) / (fewer + 1))

    @property
    def slope(self) -> float:
        """How far the threshold must rise to lower the logarithm of the false accept rate by 1."""
        return self.width / self._span if self._span else 0.0

    def elasticity(self, fewer: np.ndarray, more: np.ndarray) -> np.ndarray:
        """The power of the false accept rate that something follows, from its values at the two flanks."""
        known = (fewer > 0) & (self._span > 0)
        return np.where(known, np.log(divide(more, fewer, 1).clip(1e-9)) / (self._span or 1), 1.0)


@dataclass(frozen=True, eq=False)
class Accepts:
    """What one threshold accepts of these people's pairs."""

    people: People
    threshold: float
    rate: float | None
    """The rate that set the threshold, if one did."""
    true_CT: np.ndarray
    """At the threshold, which is in the middle, and with flanks at each of the `SHIFTS_T`."""
    false_CSK: np.ndarray
    """By the other identity's stratum and fold. A false accept counts for both of its identities."""
    tied: bool
    """Whether ties keep the rate from being reached."""
    resamplable: bool
    """Intervals were asked for, and the threshold's place is known: at a rate, that takes a false accept."""
    flanks: Flanks | None
    """None where resamples keep the threshold."""
    histograms: np.ndarray | None
    """Of the genuine and of the impostor scores."""

    @property
    def true_C(self) -> np.ndarray:
        return self.true_CT[:, self.true_CT.shape[1] // 2]

    @cached_property
    def false_CS(self) -> np.ndarray:
        return self.false_CSK.sum(2)

    @property
    def false_accepts(self) -> int:
        return int(self.false_CS.sum()) // 2

    @property
    def true_accepts(self) -> int:
        return int(self.true_C.sum())

    @property
    def note(self) -> str:
        return "" if self.rate is None else support_note(self.rate, self.people.impostor_total)

    @property
    def no_true_rate(self) -> str:
        """Why true accepts say nothing about the rate, if so. A tie below all genuine pairs hides none."""
        return TIED if self.tied and not 0 < self.true_accepts == self.people.genuine_pairs.sum() else ""

    @property
    def no_false_rate(self) -> str:
        """Why false accepts say nothing, if so: with none, every rate and spread is 0 for any network."""
        if self.tied:
            return TIED
        where = "threshold" if self.rate is None else "rate"
        return "" if self.false_accepts else join_notes(f"No false accept at this {where}.", self.note)

    @cached_property
    def peculiar_CSK(self) -> np.ndarray:
        """Parts whose squares add up to the variance that comes from single pairs of identities.

        An identity's own tendency acts alike on all folds of a stratum. What differs between them does not.
        """
        pairs_CSK = self.people.impostor_pairs_by_fold
        share_CSK = divide(pairs_CSK, pairs_CSK.sum(2, keepdims=True), 0)
        return (self.false_CSK - self.false_CS[..., None] * share_CSK) * math.sqrt(FOLDS / (FOLDS - 1) / 2)

    def pooled_change(self, members: np.ndarray, stratum: int | slice) -> np.ndarray:
        """Each draw's relative change in the members' false accept rate with a stratum, or several."""
        people, size = self.people, np.count_nonzero(members)
        false_C = self.false_CS[members][:, stratum].reshape(size, -1).sum(1)
        pairs_C = people.impostor_pairs_by_fold[members][:, stratum].reshape(size, -1).sum(1)
        if not false_C.any():
            return np.zeros(DRAWS)
        peculiar_CK = self.peculiar_CSK[members][:, stratum].reshape(size, -1, FOLDS).sum(1)
        # The jackknife's factor: leaving one identity out also takes a partner from all the others.
        influence_C = (false_C - false_C.sum() / pairs_C.sum() * pairs_C) * (size - 1) / max(size - 2, 1)
        return people.resamples.changes(people.group[members], influence_C, peculiar_CK) / (false_C.sum() / 2)

    @cached_property
    def change_B(self) -> np.ndarray:
        """The relative change in the rate over all pairs."""
        return self.pooled_change(self.people.members(ALL), slice(None))

    @cached_property
    def shift_B(self) -> np.ndarray:
        """The change that each draw's threshold undoes. It is none if the threshold is given."""
        return self.change_B if self.flanks else np.zeros(DRAWS)

    def true_rates(self, members: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The members' true accept rate in each draw, at each threshold. `weights` are of their pairs."""
        people = self.people
        table_CT = np.column_stack([self.true_CT, people.genuine_pairs])[members]
        sums_BT = people.resamples.sums(
            people.group[members], table_CT if weights is None else table_CT * weights[members, None]
        )
        return divide(sums_BT[:, :-1], sums_BT[:, -1:])

    def at_own_threshold(self, values_BT: np.ndarray) -> np.ndarray:
        """Each draw's value at the threshold that gives the rate there."""
        if self.flanks is None:
            return values_BT[:, 0]
        return read(values_BT, np.interp(self.shift_B, SHIFTS_T, np.arange(len(SHIFTS_T))))


def read(values_BT: np.ndarray, place_B: np.ndarray) -> np.ndarray:
    """Each row's value at a place between two of its columns."""
    index = place_B.astype(int).clip(0, values_BT.shape[1] - 2)
    below, above = (values_BT[np.arange(len(index)), index + step] for step in (0, 1))
    return below + (place_B - index) * (above - below)
