"""Which segment goes to which worker. Events come in, assignments go out, and nothing is read or written."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.messages import Failure, Finished, Heartbeat, Lost, Stored
from orchestrator.plan.capacity import Scaling
from orchestrator.plan.runs import RunPlan
from orchestrator.plan.segments import Assignment, Segment, latest_checkpoint
from orchestrator.store.index import Index

MAX_FAILURES = 3  # deaths of its worker, with nothing saved between them, before a run counts as failed


@dataclass
class Running:
    segment: Segment
    epochs: float
    heard: float
    """When its worker last showed a sign of work."""


class _Queue:
    """Ready segments, in the order of their seeds, unless one would otherwise end after all the rest."""

    def __init__(self) -> None:
        self._by_seed: list[tuple[int, int, int, Segment]] = []
        self._by_chain: list[tuple[int, int, int, Segment]] = []
        self._arrivals = itertools.count()

    def __len__(self) -> int:
        return len(self._by_seed)

    def push(self, segment: Segment, rank: int, chain: int) -> None:
        """`chain` counts the epochs from the segment's start to the furthest end that depends on it."""
        arrival = next(self._arrivals)
        bisect.insort(self._by_seed, (rank, -chain, arrival, segment))
        bisect.insort(self._by_chain, (-chain, rank, arrival, segment))

    def pop(self, epochs_per_worker: float) -> Segment:
        critical = -self._by_chain[0][0] >= epochs_per_worker
        chosen, other = (self._by_chain, self._by_seed) if critical else (self._by_seed, self._by_chain)
        first, second, arrival, segment = chosen.pop(0)
        del other[bisect.bisect_left(other, (second, first, arrival))]
        return segment


class Scheduler:
    def __init__(self, index: Index, seeds: Sequence[int]) -> None:
        self.index = index
        self.running: dict[str, Running] = {}
        self.workers: dict[str, Scaling] = {}
        self.coming: dict[str, Segment] = {}
        """By state, the unfinished segment that will store its checkpoint."""
        self.unfinished: dict[RunPlan, set[Segment]] = {}
        self.ended: list[tuple[RunPlan, Failure | None]] = []
        """The runs that are done or have failed. The caller empties this."""
        self.epochs_left = 0
        self._ranks = {seed: rank for rank, seed in enumerate(seeds)}
        self._chains: dict[Segment, int] = {}
        self._ready: dict[Scaling, _Queue] = defaultdict(_Queue)
        self._waiting: dict[str, list[Segment]] = defaultdict(list)
        self._runs: Counter[Scaling] = Counter()
        self._deaths: Counter[Segment] = Counter()

    def add(self, segments: Sequence[Segment]) -> None:
        """Queue a graph of segments, in which each comes after the one that it follows."""
        longest: Counter[str] = Counter()
        for segment in reversed(segments):
            chain = self._chains[segment] = segment.epochs + longest[segment.target]
            longest[segment.source] = max(longest[segment.source], chain)
        for segment in segments:
            self._runs[segment.run.scaling] += segment.run not in self.unfinished
            self.unfinished.setdefault(segment.run, set()).add(segment)
            self.epochs_left += segment.epochs
            self._enqueue(segment)
            if not self.index.kept(segment.target):
                self.coming.setdefault(segment.target, segment)

    def demand(self, expected: Mapping[Scaling, int]) -> Counter[Scaling]:
        """How many workers of each kind there is work for, given the runs that are `expected` soon."""
        served = set(self.workers.values())
        if any(queue and scaling not in served for scaling, queue in self._ready.items()):
            # Workers that only wait might hold the very resources that the ready work needs.
            busy = Counter(self.workers[worker] for worker in self.running)
            wanted = self._runs | Counter(expected)
            return Counter({each: n if self._ready[each] else busy[each] for each, n in wanted.items()})
        return self._runs | Counter(expected)

    def assign(self, now: float) -> Iterator[tuple[str, Assignment]]:
        """A segment for each idle worker with work. The last to finish has the next checkpoint at hand."""
        for worker in [worker for worker in reversed(self.workers) if worker not in self.running]:
            queue = self._ready[self.workers[worker]]
            while queue and worker not in self.running:
                segment = queue.pop(self.epochs_left / len(self.workers))
                if assignment := self._prepare(segment):
                    self.running[worker] = Running(segment, assignment.start, now)
                    yield worker, assignment

    def handle(self, event: Heartbeat | Stored | Finished | Lost, now: float) -> None:
        match event:
            case Lost(workers, reason):
                for worker in workers:
                    self._lose(worker, reason, blame=len(workers) == 1)
                return
            case Stored(written=written, deleted=deleted):
                if not all(name in self.index for name in written) and event.worker in self.running:
                    self._deaths.pop(self.running[event.worker].segment, None)
                self.index.update(written, deleted)
        if not (running := self.running.get(event.worker)):
            return
        running.heard, segment = now, running.segment
        match event:
            case Heartbeat(epochs=epochs):
                running.epochs = max(running.epochs, epochs)
            case Finished(worker, failure, unreadable, reusable):
                del self.running[worker]
                scaling = self.workers.pop(worker)
                if reusable:
                    self.workers[worker] = scaling
                if unreadable:
                    self.index.update(removed=[unreadable])
                    self._enqueue(segment)
                elif failure:
                    self._fail(segment, failure)
                else:
                    self._remove(segment)

    def end_stalls(self, now: float) -> list[str]:
        """Fail the runs that have been silent for too long. Returns their workers, to be killed."""
        stalled = []
        for worker, running in list(self.running.items()):
            if now - running.heard > 60 * (minutes := running.segment.run.settings.resources.stall_minutes):
                reason = (
                    f"It stalled in epoch {int(running.epochs) + 1}: no progress for {minutes:g} minutes. "
                    "If it only waits for something slow, raise resources.stall_minutes."
                )
                self.handle(Finished(worker, Failure(reason, "it stalled"), reusable=False), now)
                stalled.append(worker)
        return stalled

    def _prepare(self, segment: Segment) -> Assignment | None:
        """Where the segment starts, given all that is stored by now. None if it needs no worker now."""
        run, index, scores = segment.run, self.index, segment.scorings.values()
        if segment not in self._chains:  # its run has failed meanwhile
            return None
        if weights := index.kept(segment.target, scores):
            if not weights.complete:
                return Assignment(segment, segment.end, weights.checkpoint, None, weights)
            self._remove(segment)
            return None
        start = latest_checkpoint(run, segment.end, index)
        if start < segment.start:  # the state that it starts from was damaged, or its maker has failed
            if self.coming.get(segment.source) in (None, segment):
                self.coming.pop(segment.source, None)
                self.add(
                    [
                        Segment(
                            run, latest_checkpoint(run, segment.start, index, self.coming), segment.start, {}
                        )
                    ]
                )
            self._enqueue(segment)
            return None
        partial = index.partial(run.keys[start + 1]) if start < segment.end else None
        return Assignment(segment, start, index.checkpoint(run.keys[start]) if start else None, partial, None)

    def _enqueue(self, segment: Segment) -> None:
        if segment not in self._chains:
            return
        if segment.start and self.coming.get(segment.source) not in (None, segment):
            self._waiting[segment.source].append(segment)
        else:
            rank = self._ranks.get(segment.run.seed, 0)
            self._ready[segment.run.scaling].push(segment, rank, self._chains[segment])

    def _lose(self, worker: str, reason: str, blame: bool) -> None:
        self.workers.pop(worker, None)
        if running := self.running.pop(worker, None):
            self._deaths[running.segment] += blame
            if self._deaths[running.segment] < MAX_FAILURES:
                self._enqueue(running.segment)
            else:
                summary = f"its worker died {MAX_FAILURES} times"
                self._fail(running.segment, Failure(f"{summary.capitalize()}. Ray says: {reason}", summary))

    def _fail(self, segment: Segment, failure: Failure) -> None:
        """Fail its run. Divergence also dooms the runs that follow it; otherwise those try for themselves."""
        doomed = [segment]
        for each in doomed:
            if failure.diverged and self.coming.get(each.target) is each and not self.index.kept(each.target):
                doomed += self._waiting[each.target]
        for run in dict.fromkeys(each.run for each in doomed):
            for each in list(self.unfinished.get(run, ())):
                self._remove(each, failure)

    def _remove(self, segment: Segment, failure: Failure | None = None) -> None:
        if self._chains.pop(segment, None) is None:
            return
        self.epochs_left -= segment.epochs
        self.unfinished[segment.run].remove(segment)
        if not self.unfinished[segment.run]:
            del self.unfinished[segment.run]
            self._runs[segment.run.scaling] -= 1
            self.ended.append((segment.run, failure))
        if self.coming.get(segment.target) is segment:
            del self.coming[segment.target]
            for follower in self._waiting.pop(segment.target, ()):
                self._enqueue(follower)
