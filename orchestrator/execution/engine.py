"""Handing segments to lanes, and keeping track of what comes back."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.execution.lanes import Lanes
from orchestrator.execution.messages import Failure, Finished, Lost, Ready, Saved, Scored, Stepped
from orchestrator.execution.segment import Assignment
from orchestrator.plan.backlog import Backlog, Segment
from orchestrator.plan.capacity import Shape
from orchestrator.plan.runs import RunPlan
from orchestrator.plan.study import StudyPlan
from orchestrator.store.locks import Claim
from orchestrator.store.records import FailureRecord

MOST_LOSSES = 3  # of its workers, with no epoch saved between them, before a run counts as failed
MOST_FRUITLESS = 4  # segments in a row that end well, and yet leave a run where it was


@dataclass
class Active:
    segment: Segment
    claim: Claim
    saved: int
    epochs: float


class Engine:
    def __init__(
        self,
        plan: StudyPlan,
        backlog: Backlog,
        lanes: Lanes,
        on_end: Callable[[RunPlan, Failure | None], None],
    ) -> None:
        self.plan, self.store, self.backlog, self.lanes = plan, plan.store, backlog, lanes
        self.active: dict[str, Active] = {}
        self.written: list[str] = []
        """The states that have been trained here."""
        self._on_end = on_end
        self._ready: set[str] = set()
        self._losses: Counter[RunPlan] = Counter()
        self._fruitless: Counter[RunPlan] = Counter()

    def dispatch(self, expected: Mapping[Shape, int]) -> None:
        """Give every idle lane the most urgent segment that can start."""
        for lane in self._idle():
            self._feed(lane)
        busy = Counter(
            active.segment.run.shape for active in self.active.values() if active.segment.run in self.backlog
        )
        self.lanes.balance(self.backlog.shapes - busy, expected, set(self._idle()))

    def withdraw(self, run: RunPlan) -> None:
        """Drop a run. A segment under way goes on for as long as another run needs it."""
        self.backlog.remove(run)
        for lane in self.active:
            self._stop_if_unwanted(lane)

    def handle(self, message: Ready | Stepped | Saved | Scored | Finished | Lost) -> None:
        if isinstance(message, Ready):
            self._ready.add(message.lane)
        elif isinstance(message, Lost):
            self._lost(message)
        elif active := self.active.get(message.lane):
            self._advance(active, message)

    def _advance(self, active: Active, message: Stepped | Saved | Scored | Finished) -> None:
        run = active.segment.run
        match message:
            case Stepped():
                active.epochs = message.epochs
            case Saved():
                active.saved = active.epochs = message.epoch
                self.written.append(run.keys[message.epoch])
                active.claim.release([run.keys[message.epoch]])
                self._losses.pop(run, None)
                self.lanes.log(message.lane, message.summary)
                self._stop_if_unwanted(message.lane)
            case Scored():
                self.lanes.log(message.lane, message.summary)
            case Finished():
                self._finish(message)
                if not message.reusable:
                    self._ready.discard(message.lane)
                if failure := message.failure:
                    doomed = (
                        self.backlog.sharing(run.keys[min(active.saved + 1, run.epochs)])
                        if failure.diverged
                        else {run}
                    )
                    for other in doomed:
                        self._end(other, failure)
                elif run in self.backlog:
                    self._review(active.segment)

    def _review(self, finished: Segment) -> None:
        run = finished.run
        if not (left := self.backlog.segments(run)):
            self._end(run, None)
            return
        self._fruitless[run] = self._fruitless[run] + 1 if left[0].start == finished.start else 0
        if self._fruitless[run] > MOST_FRUITLESS:
            self._end(run, Failure(f"What its workers write does not appear in {self.store.results}."))

    def _lost(self, lost: Lost) -> None:
        to_blame = self.lanes.forget(lost.lanes, lost.reason)
        for lane in self.active.keys() & lost.lanes:
            run = self.active[lane].segment.run
            self._finish(Finished(lane, Failure(f"A worker was lost: {lost.reason}")))
            self._losses[run] += to_blame
            if self._losses[run] >= MOST_LOSSES:
                reason = (
                    f"Its worker died {MOST_LOSSES} times, as when memory runs out. Ray says: {lost.reason}"
                )
                self._end(run, Failure(reason))

    def _idle(self) -> list[str]:
        return [lane for lane in self.lanes.shapes if lane in self._ready and lane not in self.active]

    def _feed(self, lane: str) -> None:
        under_way = {active.segment.run for active in self.active.values()}
        held_rank = None
        for run in self.backlog:
            if run in under_way or run.shape != self.lanes.shapes[lane]:
                continue
            if not (segments := self.backlog.segments(run)):
                self._end(run, None)
                continue
            segment, rank = segments[0], self.backlog.ranks[run]
            # While a more urgent run waits for a shared epoch, take one epoch at a time, to be free for it.
            end = segment.end if held_rank in (None, rank) else min(segment.end, segment.start + 1)
            keys = [
                *run.keys[segment.start + 1 : end + 1],
                *(key for each, key in segment.scorings.items() if each.epoch <= end),
            ]
            claim = Claim.take(self.store, dict.fromkeys(keys))
            if claim and self.backlog.segments(run)[:1] == [segment]:
                self._begin(lane, self.backlog.prepared(segment, end), claim)
                return
            if claim:  # another study got there first
                claim.release()
            held_rank = rank if held_rank is None else held_rank

    def _begin(self, lane: str, segment: Segment, claim: Claim) -> None:
        run, study = segment.run, self.plan.study
        self.store.clear_failure(run.keys[-1])
        self.active[lane] = Active(segment, claim, segment.start, segment.start)
        work = f"epochs {segment.start + 1}-{segment.end}" if segment.states else "scores"
        assignment = Assignment(segment, self.store.results, self.plan.planner.selects)
        self.lanes.begin(lane, assignment, f"{study.name} / {run.label} / {work}")

    def _stop_if_unwanted(self, lane: str) -> None:
        active = self.active[lane]
        if active.saved < active.segment.end and not self.backlog.sharing(
            active.segment.run.keys[active.saved + 1]
        ):
            self.lanes.stop(lane)

    def _finish(self, finished: Finished) -> None:
        self.active.pop(finished.lane).claim.release()
        self.lanes.end(finished)

    def _end(self, run: RunPlan, failure: Failure | None) -> None:
        if run not in self.backlog:
            return
        self.backlog.remove(run)
        if failure:
            with suppress(OSError):  # a full disk may be the very failure
                self.store.put_failure(run.keys[-1], FailureRecord(reason=failure.reason, log=failure.log))
        self._on_end(run, failure)
