"""The impostor pairs near a threshold that is yet to be found.

A sample says roughly where the threshold lies. One pass then only counts the pairs that are surely above that
band, and scores exactly the few within it. So neither time nor memory follows the number of accepted pairs.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fairtrain.evaluation.counting.scanning import BOTTOM, TOP, Scored, Tile, count_columns, impostor_tiles
from fairtrain.evaluation.people import People

HELD_PAIRS = 1 << 22
"""The most pairs of a band that are kept in memory. More are computed again for each pass over them."""
_FEW_PAIRS = 1 << 14
_SAMPLED_SHARE = 1 / 64
_SAMPLE_BINS = 1 << 16
_SAMPLE_EDGES = np.r_[BOTTOM, np.linspace(-1, 1, _SAMPLE_BINS + 1)[1:-1], TOP]

Wanted = Callable[[np.ndarray], np.ndarray]
"""For each threshold, how many impostors it may accept. It must not fall as the threshold rises."""


class Sample:
    """A histogram of a few of the impostor scores. It affects speed alone."""

    def __init__(self, people: People) -> None:
        images, self._total = len(people.labels), people.impostor_total
        counts = np.zeros(_SAMPLE_BINS, np.int64)
        # Every image is in as many sampled pairs as any other, so a few that match everyone add no error.
        order, size = (
            np.random.default_rng(0).permutation(images),
            int(np.clip(images * _SAMPLED_SHARE, 96, 2048)),
        )
        for start in range(0, images, size) if self._total > _FEW_PAIRS else ():
            for tile in impostor_tiles(people.on_cpu(np.sort(order[start : start + size]))):
                places = (np.asarray(tile.scores[tile.scores > BOTTOM]) + 1) * (_SAMPLE_BINS / 2)
                np.add.at(counts, places.astype(np.intp).clip(0, _SAMPLE_BINS - 1), 1)
        # Only the edges of bins that hold something tell anything.
        places = np.flatnonzero(np.r_[1, counts] | np.r_[counts, 1])
        self._edges, self._above = _SAMPLE_EDGES[places], np.r_[counts[::-1].cumsum()[::-1], 0][places]

    def bracket(self, fewest: Wanted, most: Wanted, doubt: float) -> tuple[float, float]:
        """Scores that more than `most` pairs exceed and fewer than `fewest`, by `doubt` standard errors."""
        edges, scale = self._edges, self._total / max(self._above[0], 1)
        lower, upper = (
            np.square((np.sqrt(self._above) + sign * doubt / 2).clip(0)) * scale for sign in (-1, 1)
        )
        low = edges[lower > most(edges)].max(initial=BOTTOM)
        # Listing a few more pairs is cheaper than counting them.
        high = edges[(upper < fewest(edges)) & (upper > _FEW_PAIRS)].min(initial=TOP)
        return max(float(low) - 1 / _SAMPLE_BINS, BOTTOM), min(float(high) + 1 / _SAMPLE_BINS, TOP)

    def pairs_near(self, low: float, high: float, margin: float) -> float:
        """About how many pairs a product with that margin cannot tell from those in the band."""
        ends = np.interp([low - margin, high + margin], self._edges, self._above)
        return self._total * (ends[0] - ends[1]) / self._above[0] if self._above[0] else self._total


@dataclass(frozen=True, eq=False)
class Steps:
    """The exact number of scores above any threshold from `low` to `high`."""

    low: float
    high: float
    scores: np.ndarray
    """The distinct scores between the two, rising."""
    counts: np.ndarray
    """How many scores are at least each of those, and then how many are above `high`."""

    @classmethod
    def of(cls, scores: np.ndarray, low: float = BOTTOM, high: float = TOP, above: int = 0) -> "Steps":
        return cls.repeated(*np.unique(scores, return_counts=True), low, high, above)

    @classmethod
    def repeated(
        cls, scores: np.ndarray, repeats: np.ndarray, low: float, high: float, above: int
    ) -> "Steps":
        return cls(low, high, scores, np.r_[repeats, above][::-1].cumsum()[::-1])

    def above(self, thresholds: np.ndarray | float) -> np.ndarray:
        return self.counts[np.searchsorted(self.scores, thresholds, side="right")]

    def at(self, rank: int) -> float:
        """The score at a rank, where the highest has rank 0 and duplicates count."""
        if not self.counts[-1] <= rank < self.counts[0]:
            raise Missed
        return float(self.scores[np.searchsorted(-self.counts, -rank) - 1])


class Missed(Exception):
    """The sample misled: what is sought lies outside the band."""


class Band:
    """The impostor pairs that score above `low` and at most `high`, with counts of the higher ones."""

    def __init__(self, people: People, low: float, high: float) -> None:
        self.people, self.low, self.high = people, low, high
        self._above_CF = np.zeros((len(people.group), people.fold_count), np.int64)
        self._fold = people.fold[people.labels]
        self._blocks: list[Scored] = []
        self._size = 0

    def add(self, tile: Tile) -> None:
        """Take in one tile of a pass over the pairs."""
        block = self._sift(tile, self._above_CF)
        self._size += len(block.score)
        self._blocks.append(block)
        if self._size > HELD_PAIRS:
            self._blocks.clear()

    def __iter__(self) -> Iterator[Scored]:
        if self._size > HELD_PAIRS:
            return (self._sift(tile, None) for tile in impostor_tiles(self.people))
        if len(self._blocks) != 1:
            self._blocks = [Scored.join(self._blocks)]
        return iter(self._blocks)

    def _sift(self, tile: Tile, above_CF: np.ndarray | None) -> Scored:
        near = tile.perhaps_above(self.low)
        if self.high < TOP:
            sure = tile.surely_above(self.high)
            near ^= sure
            if above_CF is not None:
                self._count_mask(above_CF, sure, tile.top, tile.left)
                self._count_mask(above_CF, sure.T, tile.left, tile.top)
        first, second = tile.pairs(near)
        pairs = Scored(first, second, self.people.scores(first, second))
        if above_CF is not None and self.high < TOP:
            self._count_pairs(above_CF, pairs.take(pairs.score > self.high))
        return pairs.take((pairs.score > self.low) & (pairs.score <= self.high))

    def _count_mask(self, counts_CF: np.ndarray, mask: np.ndarray, top: int, left: int) -> None:
        """Count a mask's pairs for the identities of its columns. Rows are in the order of their folds."""
        folds, labels = self._fold[top : top + len(mask)], self.people.labels[left : left + mask.shape[1]]
        starts = np.searchsorted(folds, np.arange(folds[0], folds[-1] + 2)).tolist()
        for fold, (start, stop) in enumerate(pairwise(starts), folds[0]):
            np.add.at(counts_CF[:, fold], labels, count_columns(mask[start:stop]))

    def _count_pairs(self, counts_CF: np.ndarray, pairs: Scored) -> None:
        for own, other in ((pairs.first, pairs.second), (pairs.second, pairs.first)):
            np.add.at(counts_CF.ravel(), self.people.labels[own] * counts_CF.shape[1] + self._fold[other], 1)

    def accepted(self, thresholds: list[float]) -> list[np.ndarray]:
        """For each threshold within the band, each identity's accepted pairs by the other identity's fold."""
        counts = [self._above_CF.copy() for _ in thresholds]
        for block in self:
            for counts_CF, threshold in zip(counts, thresholds, strict=True):
                self._count_pairs(counts_CF, block.take(block.score > threshold))
        return counts

    def at(self, rank: int) -> float:
        return self.steps(lambda thresholds: np.full(len(thresholds), rank)).at(rank)

    def steps(self, wanted: Wanted) -> Steps:
        """Exact counts around the threshold at which the accepted pairs fall to those wanted."""
        if self._size <= HELD_PAIRS:
            return self._steps
        edges, above = self._histogram
        place = int(np.clip(np.count_nonzero(above > wanted(edges)), 1, len(edges) - 1))
        low, high = edges[place - 1 : place + 1].tolist()
        scores, repeats = np.empty(0), np.empty(0, np.int64)
        for block in self:
            found = block.score[(block.score > low) & (block.score <= high)]
            scores, places = np.unique(np.r_[scores, found], return_inverse=True)
            repeats = np.bincount(places, np.r_[repeats, np.ones(len(found))]).astype(np.int64)
        return Steps.repeated(scores, repeats, low, high, above[place])

    @property
    def _above(self) -> int:
        return int(self._above_CF.sum()) // 2

    @cached_property
    def _steps(self) -> Steps:
        return Steps.of(next(iter(self)).score, self.low, self.high, self._above)

    @cached_property
    def _histogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Narrow bins' edges, and the exact count above each."""
        inner = np.linspace(max(self.low, -1), min(self.high, 1), _SAMPLE_BINS).clip(self.low, self.high)
        edges = np.unique(np.r_[self.low, inner, self.high])
        counts = np.zeros(len(edges), np.int64)
        for block in self:
            np.add.at(counts, np.searchsorted(edges, block.score) - 1, 1)
        return edges, self._above + counts[::-1].cumsum()[::-1]
