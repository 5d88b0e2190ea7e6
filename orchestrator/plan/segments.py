"""The missing work, as a graph of segments.

A segment restores one state, trains to another, keeps that one's checkpoint, and scores it. It follows the
segment that ends where it starts. Runs that share their first epochs share those segments.
"""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.plan.runs import RunPlan
from orchestrator.plan.scorings import Scoring
from orchestrator.store.index import Index, Weights


@dataclass(frozen=True, eq=False)
class Segment:
    run: RunPlan
    start: int
    end: int
    """Equal to `start` where a stored state has only to be scored."""
    scorings: Mapping[Scoring, str]

    @property
    def source(self) -> str:
        return self.run.keys[self.start]

    @property
    def target(self) -> str:
        return self.run.keys[self.end]

    @property
    def epochs(self) -> int:
        return self.end - self.start


def latest_checkpoint(run: RunPlan, epoch: int, index: Index, coming: Container[str] = ()) -> int:
    """The last epoch up to the one given that is stored or will be, or else 0."""
    stored = (
        each for each in range(epoch, 0, -1) if run.keys[each] in coming or index.checkpoint(run.keys[each])
    )
    return next(stored, 0)


def missing_segments(
    runs: Sequence[RunPlan], index: Index, coming: Container[str] = ()
) -> tuple[Segment, ...]:
    """What the runs lack, each segment after the one that it follows. `coming` states are being made."""
    wanted = [
        (run, epoch, latest_checkpoint(run, epoch, index, coming))
        for run in runs
        for epoch, scorings in run.stops.items()
        if not index.weights(run.keys[epoch], scorings.values())[0].complete
    ]
    steps = {(run.keys[e], run.keys[e + 1]) for run, end, start in wanted for e in range(start, end)}
    kept = {key for key, ways in Counter(key for key, _ in steps).items() if ways > 1}
    kept |= {run.keys[epoch] for run, end, _ in wanted for epoch in (end, *run.forks) if epoch <= end}

    segments: list[Segment] = []
    made: set[str] = set()
    for run, end, stored in wanted:
        start = next((epoch for epoch in range(end, stored, -1) if run.keys[epoch] in made), stored)
        stops = [epoch for epoch in range(start + 1, end) if run.keys[epoch] in kept]
        key = run.keys[start]
        # A rolling checkpoint goes once the next is saved, so where runs branch it is first saved for good.
        if 0 < start < end and key in kept and not (key in made or key in coming or index.kept(key)):
            stops.insert(0, start)
        for stop in [*stops, end]:
            segments.append(Segment(run, start, stop, run.stops[end] if stop == end else {}))
            made.add(run.keys[stop])
            start = stop
    return tuple(segments)


@dataclass(frozen=True)
class Assignment:
    """A segment as a worker gets it, with the stored objects that it starts from."""

    segment: Segment
    start: int
    """Later than the segment's own start where an earlier attempt has saved some epochs."""
    checkpoint: str | None
    partial: str | None
    weights: Weights | None
    """What the store has of the segment's last state, if that is what the checkpoint holds."""

    @property
    def scorings(self) -> dict[Scoring, str]:
        """New weights get all their scores anew."""
        scorings = self.segment.scorings.items()
        return {each: key for each, key in scorings if not self.weights or key in self.weights.unscored}

    @property
    def title(self) -> str:
        work = f"epochs {self.start + 1}-{self.segment.end}" if self.start < self.segment.end else "scores"
        return f"{self.segment.run.label} / {work}"
