"""Each identity's true and false accepts at a rate, and how they vary when identities are resampled."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairtrain.evaluation.intervals import resampled_sums
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import join_notes
from fairtrain.evaluation.scanning import Scored, TopImpostors, genuine_pairs
from fairtrain.evaluation.threshold import (
    FEW_FALSE_ACCEPTS,
    TIE,
    TIED,
    allowed_accepts,
    is_tied,
    support_note,
)

# C: identities, T: thresholds, B: resamples


@dataclass(frozen=True, eq=False)
class Accepts:
    """Counts at falling thresholds. The one at `main` is the rate's; resamples need the others."""

    people: People
    thresholds_T: np.ndarray
    main: int
    true_CT: np.ndarray
    false_CT: np.ndarray
    """A false accept counts for both of its identities."""
    top: TopImpostors
    rate: float
    tied: bool
    """Whether ties keep the rate from being reached."""

    @property
    def threshold(self) -> float:
        return float(self.thresholds_T[self.main])

    @property
    def false_accepts(self) -> int:
        return int(self.false_CT[:, self.main].sum()) // 2

    @property
    def true_accepts(self) -> int:
        return int(self.true_CT[:, self.main].sum())

    @property
    def no_true_rate(self) -> str:
        """Why true accepts say nothing about the rate, if so. A tie below all genuine pairs hides none."""
        return TIED if self.tied and not 0 < self.true_accepts == self.people.genuine_pairs.sum() else ""

    @property
    def no_false_rate(self) -> str:
        """Why false accepts say nothing, if so: with none, every rate and spread is 0 for any network."""
        if self.tied:
            return TIED
        note = support_note(self.rate, self.people.impostor_total)
        return "" if self.false_accepts else join_notes("No false accept at this rate.", note)

    @property
    def resamplable(self) -> bool:
        """With no false accept, nothing tells where the rate's threshold lies."""
        return len(self.thresholds_T) > 1 and not self.no_false_rate

    def confused(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The two identities in each false accept at the rate's threshold, a block at a time."""
        for block in self.top:
            first, second, _ = block.take(block.score > self.threshold)
            yield self.people.labels[first], self.people.labels[second]

    @cached_property
    def power(self) -> float:
        """The exponent that turns a change in the identities' mean rate into one in the rate over pairs.

        Resampling reweights both members of a pair, which makes it 2. But then the chance that is peculiar
        to each pair of identities counts for both members, so its second count is taken out of the variance.
        """
        false, pairs = self.false_CT[:, self.main], self.people.impostor_pairs
        rate = false.sum() / pairs.sum()
        variance = np.square(false - rate * pairs).sum()
        keys = (one * len(pairs) + other for one, other in self.confused())
        squares = sum(np.square(np.unique(block, return_counts=True)[1]).sum() for block in keys)
        peculiar = max(squares - rate**2 * _squared_pair_counts(self.people), 0)
        return 2 * np.sqrt(max(1 - peculiar / variance, 0.5)) if variance else 2.0

    def resample(self, *columns: np.ndarray, stream: int = 0) -> tuple["Shift", list[np.ndarray]]:
        """Where each resample's threshold lies, and its sums of `columns`, which have a row per identity."""
        pairs = self.people.impostor_pairs
        false_BT, pairs_B, *sums = resampled_sums(
            self.people.group, self.false_CT, pairs, *columns, stream=stream
        )
        rate_T = self.false_CT.sum(0) / pairs.sum()
        change_BT = divide(false_BT, pairs_B[:, None] * rate_T, otherwise=1)
        return Shift.to(rate_T[self.main], rate_T * change_BT**self.power), sums


@dataclass(frozen=True, eq=False)
class Shift:
    """Each resample's threshold, as a position between two neighbouring thresholds."""

    index_B: np.ndarray
    fraction_B: np.ndarray

    @classmethod
    def to(cls, target: float, rate_BT: np.ndarray) -> "Shift":
        index = ((rate_BT <= target).sum(1) - 1).clip(0, rate_BT.shape[1] - 2)
        below, above = (rate_BT[np.arange(len(index)), index + step] for step in (0, 1))
        return cls(index, divide(target - below, above - below, otherwise=0).clip(0, 1))

    def read(self, values_BT: np.ndarray) -> np.ndarray:
        """Each resample's value at its own threshold. One row of values serves for all."""
        values_BT = np.broadcast_to(values_BT, (len(self.index_B), values_BT.shape[-1]))
        below, above = (values_BT[np.arange(len(values_BT)), self.index_B + step] for step in (0, 1))
        return below + self.fraction_B * (above - below)


def divide(top: np.ndarray, bottom: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    result = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), otherwise, float)
    return np.divide(top, bottom, out=result, where=bottom != 0)


def count_accepts(people: People, rate: float, intervals: bool) -> Accepts:
    """Set the threshold from all impostor pairs, of which there must be one, and count what it accepts."""
    total, labels = people.impostor_total, people.labels
    allowed = allowed_accepts(rate, total)
    ranks = np.array([allowed])
    if intervals and allowed:
        around = np.geomspace(allowed / 4, 3 * allowed + 16, 24).astype(np.int64)
        ranks = np.union1d(ranks, around.clip(max=total - 1))
    top = TopImpostors(people, ranks[-1] + 1)
    scores, main = top.at(np.append(ranks, allowed // 2)), int(np.searchsorted(ranks, allowed))
    thresholds, halfway = scores[:-1], scores[-1]
    tied = is_tied(thresholds[main], halfway, lambda: _tied_people(people, top, thresholds[main]))

    def tally(blocks: Iterable[Scored]) -> np.ndarray:
        """By identity and threshold, the accepted pairs, counted once for each of their two images."""
        width = len(thresholds) + 1
        counts = np.zeros(len(people.group) * width, np.int64)
        for first, second, score in blocks:
            first_accepting = np.searchsorted(-thresholds, -score, side="right")
            for rows in (first, second):
                np.add.at(counts, labels[rows] * width + first_accepting, 1)
        return counts.reshape(-1, width).cumsum(1)[:, :-1]

    return Accepts(people, thresholds, main, tally(genuine_pairs(people)) // 2, tally(top), top, rate, tied)


def _tied_people(people: People, top: TopImpostors, threshold: float) -> int:
    """How many pairs of identities tie at the threshold. Counting stops once they are more than a few."""
    found = np.empty(0, np.int64)
    for block in top:
        first, second, _ = block.take(np.abs(block.score - threshold) <= TIE)
        found = np.union1d(found, people.labels[first] * len(people.group) + people.labels[second])
        if len(found) >= FEW_FALSE_ACCEPTS:
            break
    return len(found)


def _squared_pair_counts(people: People) -> float:
    """The sum, over pairs of identities, of their squared number of image pairs (roughly so with sides)."""
    shares = people.impostor_pairs / np.sqrt(people.impostor_pairs.sum())
    return (np.square(shares).sum() ** 2 - (shares**4).sum()) / 2
