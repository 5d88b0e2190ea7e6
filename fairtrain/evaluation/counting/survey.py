"""Finding any number of thresholds, and counting what each accepts, in one pass over a set's pairs."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairtrain.evaluation.counting import bands
from fairtrain.evaluation.counting.accepts import SHIFTS_T, Accepts, Flanks
from fairtrain.evaluation.counting.bands import Band, Missed, Sample, Steps
from fairtrain.evaluation.counting.scanning import (
    BINS,
    BOTTOM,
    TOP,
    Scored,
    coarse_margin,
    genuine_pairs,
    histogram,
    impostor_tiles,
)
from fairtrain.evaluation.counting.threads import torch_threads
from fairtrain.evaluation.counting.threshold import (
    FEW_FALSE_ACCEPTS,
    TIE,
    allowed_accepts,
    check_rate,
    check_threshold,
    is_tied,
)
from fairtrain.evaluation.people import People
from fairtrain.scores import ALL

_DOUBT = 5
_FLANK_FACTOR, _FLANK_PAIRS = 2.5, 1 << 12
# A coarse product pays while it leaves less than this share of the pairs to be scored one by one.
_COARSE_SHARE = 1 / 80


@dataclass(frozen=True)
class Cut:
    """A threshold on the pairs within a group, or on all: at a rate, as given, or else at equal error."""

    group: str = ALL
    rate: float | None = None
    threshold: float | None = None
    intervals: bool = False
    histograms: bool = False

    @classmethod
    def shared(cls, rate: float, threshold: float | None, intervals: bool, unit: float) -> "Cut":
        """The one threshold for all pairs. One that is given, in the scores' `unit`, replaces the rate."""
        if threshold is None:
            return cls(ALL, check_rate(rate), None, intervals)
        return cls(ALL, None, check_threshold(threshold / unit), intervals)


@torch_threads()
def survey(people: People, cuts: Iterable[Cut]) -> list[Accepts]:
    """What each cut accepts. Its pairs must include an impostor pair and, for equal error, a genuine one.

    The people remember the answers. So protocols share one pass if their cuts are first asked for together.
    """
    cuts = list(cuts)
    missing, doubt = [cut for cut in dict.fromkeys(cuts) if cut not in people.memo], _DOUBT
    scopes = {name: _Scope(people, name) for name in {cut.group for cut in missing}}
    while missing:
        searches = [_Search(cut, scopes[cut.group], doubt) for cut in missing]
        _scan(people, searches)
        missing, doubt = [], 4 * doubt
        for search in searches:
            try:
                people.memo[search.cut] = search.accepts()
            except Missed:
                missing.append(search.cut)
    return [people.memo[cut] for cut in cuts]


def equal_error_threshold(impostor: Steps, impostors: int, genuine: Steps) -> float:
    """Of all scores, the one at which the two error rates are nearest, and the highest of two such."""
    own = genuine.scores[slice(*np.searchsorted(genuine.scores, [impostor.low, impostor.high], side="right"))]
    # The band's lower end stands for the highest score below it.
    tried, total = np.union1d(impostor.scores, np.r_[own, impostor.low]), int(genuine.counts[0])

    def excess(threshold: float) -> int:
        """FMR minus FNMR over their common denominator, which may need more than 64 bits."""
        return int(impostor.above(threshold)) * total - (total - int(genuine.above(threshold))) * impostors

    place = bisect_left(tried, True, key=lambda threshold: excess(threshold) <= 0)
    if not 0 < place < len(tried):
        raise Missed
    below, above = tried[place - 1 : place + 1].tolist()
    return below if excess(below) < -excess(above) and below > BOTTOM else above


class _Scope:
    """The pairs within one group, or all pairs."""

    def __init__(self, everyone: People, name: str) -> None:
        self.everyone, self.rows = everyone, everyone.rows_of(name)
        self.people = everyone.subset(slice(self.rows.start, self.rows.stop))

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.people)

    def genuine(self) -> Iterator[Scored]:
        if self.everyone.genuine_pairs.sum() > bands.HELD_PAIRS:
            return genuine_pairs(self.people)
        if "genuine" not in self.everyone.memo:
            self.everyone.memo["genuine"] = Scored.join(list(genuine_pairs(self.everyone)))
        held, start = self.everyone.memo["genuine"], self.rows.start
        first, second, score = held.take(slice(*np.searchsorted(held.first, [start, self.rows.stop])))
        return iter([Scored(first - start, second - start, score)])

    @cached_property
    def genuine_steps(self) -> Steps:
        return Steps.of(np.concatenate([block.score for block in self.genuine()]))


class _Search:
    """The way to one cut's threshold: a band to fill, and then what to read from it."""

    def __init__(self, cut: Cut, scope: _Scope, doubt: float) -> None:
        self.cut, self.scope, self.total = cut, scope, scope.people.impostor_total
        if cut.threshold is None:
            ends = scope.sample.bracket(
                lambda scores: self._flanks(self._wanted(scores))[0],
                lambda scores: self._flanks(self._wanted(scores))[1],
                doubt,
            )
        else:
            ends = cut.threshold, cut.threshold
        self.band = Band(scope.people, *ends)
        self.histogram = np.zeros(BINS, np.int64) if cut.histograms else None

    def _wanted(self, thresholds: np.ndarray) -> np.ndarray:
        if self.cut.rate is not None:
            return np.full(len(thresholds), allowed_accepts(self.cut.rate, self.total))
        genuine = self.scope.genuine_steps
        return (1 - genuine.above(thresholds) / genuine.counts[0]) * self.total

    def _flanks(self, rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ranks on both sides, between which the rate's slope is measured."""
        if not self.cut.intervals:
            return rank, rank
        inner = np.maximum(rank / _FLANK_FACTOR, rank - _FLANK_PAIRS)
        return inner, np.minimum((rank + 1) * _FLANK_FACTOR, rank + _FLANK_PAIRS).clip(max=self.total - 1)

    def accepts(self) -> Accepts:
        cut, band, people = self.cut, self.band, self.scope.people
        if cut.threshold is not None:
            threshold = cut.threshold
        elif cut.rate is not None:
            threshold = band.at(allowed_accepts(cut.rate, self.total))
        else:
            threshold = equal_error_threshold(band.steps(self._wanted), self.total, self.scope.genuine_steps)
        (false_CF,) = band.accepted([threshold])
        flanks, false = None, false_CF.sum() // 2
        if cut.intervals and cut.threshold is None and false:
            ends = [band.at(int(rank)) for rank in self._flanks(false)]
            flanks = Flanks(
                ends[0] - ends[1], np.stack([people.by_stratum(each).sum(2) for each in band.accepted(ends)])
            )
        thresholds = threshold + SHIFTS_T * flanks.slope if flanks else np.array([threshold])
        histograms = None
        if self.histogram is not None:
            genuine = np.sum([histogram(block.score) for block in self.scope.genuine()], axis=0)
            histograms = np.stack([genuine, self.histogram])
        return Accepts(
            people=people,
            threshold=threshold,
            rate=cut.rate,
            true_CT=self._true_accepts(thresholds),
            false_CSK=people.by_stratum(false_CF),
            tied=cut.rate is not None and self._is_tied(threshold, cut.rate, int(false)),
            resamplable=cut.intervals and (flanks is not None or cut.rate is None),
            flanks=flanks,
            histograms=histograms,
        )

    def _true_accepts(self, rising: np.ndarray) -> np.ndarray:
        people, width = self.scope.people, len(rising) + 1
        counts = np.zeros(len(people.group) * width, np.int64)
        for first, _, score in self.scope.genuine():
            np.add.at(counts, people.labels[first] * width + np.searchsorted(rising, score), 1)
        return counts.reshape(-1, width)[:, :0:-1].cumsum(1)[:, ::-1]

    def _is_tied(self, threshold: float, rate: float, false_accepts: int) -> bool:
        band, people = self.band, self.scope.people
        if not band.low < threshold - TIE < threshold + TIE <= band.high:
            raise Missed
        clear, tied = false_accepts, np.empty(0, np.int64)
        for block in band:
            first, second, score = block.take(np.abs(block.score - threshold) <= TIE)
            clear -= int(np.count_nonzero(score > threshold))
            if len(tied) < FEW_FALSE_ACCEPTS:
                tied = np.union1d(tied, people.labels[first] * len(people.group) + people.labels[second])
        return is_tied(threshold, allowed_accepts(rate, self.total), clear, len(tied))


def _scan(people: People, searches: list[_Search]) -> None:
    """Fill the bands and histograms, from the tiles of the rows that any of them needs."""
    start = min(search.scope.rows.start for search in searches)
    stop = max(search.scope.rows.stop for search in searches)
    rows = [range(search.scope.rows.start - start, search.scope.rows.stop - start) for search in searches]
    for tile in impostor_tiles(people.subset(slice(start, stop)), _coarse_pays(people, searches)):
        for search, own in zip(searches, rows, strict=True):
            if part := tile.within(own):
                search.band.add(part)
                if search.histogram is not None:
                    search.histogram += part.histogram()


def _coarse_pays(people: People, searches: list[_Search]) -> bool:
    margin = coarse_margin(people)
    if margin is None or any(each.cut.histograms or not margin < each.band.low < TOP for each in searches):
        return False
    listed = sum(each.scope.sample.pairs_near(each.band.low, each.band.high, margin) for each in searches)
    return listed < _COARSE_SHARE * people.impostor_total
