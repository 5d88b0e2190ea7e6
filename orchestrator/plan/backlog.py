"""The runs that lack something, and the next stretch of work for each."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.plan.capacity import Shape
from orchestrator.plan.runs import RunPlan
from orchestrator.plan.scorings import Scoring
from orchestrator.store import Store


@dataclass(frozen=True)
class Segment:
    """Epochs `start` to `end` of a run, from a checkpoint or from the initial weights."""

    run: RunPlan
    start: int
    end: int
    scorings: dict[Scoring, str]
    keep: frozenset[int] = frozenset()
    """The epochs whose checkpoints are needed later, by this run or by another."""

    @property
    def states(self) -> list[str]:
        return self.run.keys[self.start + 1 : self.end + 1]


class Backlog:
    """Runs in the order of their rank, and then of their arrival."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.ranks: dict[RunPlan, int] = {}
        self.shapes: Counter[Shape] = Counter()
        self._order: list[RunPlan] = []
        self._by_state: dict[str, set[RunPlan]] = defaultdict(set)
        self._scored: set[str] = set()

    def __iter__(self) -> Iterator[RunPlan]:
        return iter(list(self._order))

    def __len__(self) -> int:
        return len(self._order)

    def __contains__(self, run: RunPlan) -> bool:
        return run in self.ranks

    def add(self, run: RunPlan, rank: int) -> None:
        """Queue the run, unless it is done."""
        if not self.segments(run):
            return
        self.ranks[run] = rank
        self.shapes[run.shape] += 1
        bisect.insort(self._order, run, key=self.ranks.__getitem__)
        for key in run.keys:
            self._by_state[key].add(run)

    def remove(self, run: RunPlan) -> None:
        if self.ranks.pop(run, None) is not None:
            self.shapes -= Counter([run.shape])
            self._order.remove(run)
            for key in run.keys:
                self._by_state[key].discard(run)

    def sharing(self, state: str) -> set[RunPlan]:
        """The runs that pass through a state."""
        return set(self._by_state.get(state, ()))

    def has_scores(self, key: str) -> bool:
        if key not in self._scored and self.store.has_scores(key):
            self._scored.add(key)
        return key in self._scored

    def segments(self, run: RunPlan) -> list[Segment]:
        """What the run lacks, given the store as it is now. Nothing means that it is done."""
        missing = {scoring: key for scoring, key in run.scorings.items() if not self.has_scores(key)}
        stops = {scoring.epoch for scoring in missing}
        if self.store.checkpoints.is_damaged(run.keys[-1]):
            stops.add(run.epochs)
        spans: list[tuple[int, int]] = []
        for stop in sorted(stops):
            reached = spans[-1][1] if spans else 0
            saved = next(
                (epoch for epoch in range(stop, reached, -1) if self.store.checkpoints.has(run.keys[epoch])),
                None,
            )
            spans.append((spans.pop()[0] if saved is None and spans else saved or 0, stop))
        return [
            Segment(
                run,
                start,
                end,
                {scoring: key for scoring, key in missing.items() if start <= scoring.epoch <= end},
            )
            for start, end in spans
        ]

    def prepared(self, segment: Segment, end: int) -> Segment:
        """The segment cut at `end`, knowing which of its checkpoints to keep."""
        run = segment.run
        keep = run.forks | {run.epochs}
        for epoch in range(max(1, segment.start), end + 1):
            here = self._by_state[run.keys[epoch]]
            onward = self._by_state[run.keys[epoch + 1]] if epoch < run.epochs else set()
            scored_here = (
                key
                for other in here - {run}
                for scoring, key in other.scorings.items()
                if scoring.epoch == epoch
            )
            if here - onward or any(
                key not in segment.scorings.values() and not self.has_scores(key) for key in scored_here
            ):
                keep.add(epoch)
        scorings = {scoring: key for scoring, key in segment.scorings.items() if scoring.epoch <= end}
        return Segment(run, segment.start, end, scorings, frozenset(keep))

    def states_to_train(self) -> dict[str, tuple[RunPlan, int]]:
        """Each state that has to be trained, with the first run that needs it and the epoch leading to it."""
        return {
            run.keys[epoch + 1]: (run, epoch)
            for run in reversed(self._order)
            for segment in self.segments(run)
            for epoch in range(segment.start, segment.end)
        }
