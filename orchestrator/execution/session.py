"""One `run` of a study: its rows' runs, its searches' trials, and the rows that those choose."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.execution.pool import Pool
from orchestrator.execution.progress import Observer, Progress, RunProgress
from orchestrator.execution.scheduler import Scheduler
from orchestrator.execution.trials import Trial
from orchestrator.messages import (
    EpochsEnded,
    Failure,
    Finished,
    Heartbeat,
    Lost,
    Ready,
    Stored,
    TrialEnded,
    TrialStep,
)
from orchestrator.plan.acceptance import store_acceptance
from orchestrator.plan.capacity import Scaling
from orchestrator.plan.runs import RunPlan
from orchestrator.plan.searches import concluded
from orchestrator.plan.segments import missing_segments
from orchestrator.plan.study import StudyPlan, plan_row
from orchestrator.plan.summary import search_epochs
from orchestrator.plan.version import study_record
from orchestrator.store import Store
from orchestrator.store.records import FailureRecord
from orchestrator.store.versions import delete_trial, write_study, write_trial
from orchestrator.text import validation_summary

SECONDS_BETWEEN_UPDATES = 0.5
# A second worker takes longer to start than the small network takes over this many pixels. So a study with
# fewer gets one worker, and more only if it is still training after some seconds.
FEW_PIXELS = 20_000_000
SECONDS_ALONE = 3


class Session:
    def __init__(self, plan: StudyPlan, store: Store, observer: Observer) -> None:
        self.plan, self.store, self.observer = plan, store, observer
        self.scheduler = Scheduler(store.index, plan.study.seeds)
        self.scheduler.add(plan.segments)
        self._rows = dict(plan.rows)
        self._searches = [search.record for search in plan.searches]
        self._ended = [
            {each.number: each for each in record.trials if not each.retry} for record in self._searches
        ]
        self._trials: dict[tuple[int, int], Trial] = {}
        self._trial_of: dict[RunPlan, Trial] = {}
        self._validation: dict[str, str] = {}
        self._lines = {line.name: number for number, line in enumerate(plan.study.lines, 1)}
        self._epochs_queued, self._began, self._next_update = self.scheduler.epochs_left, 0.0, 0.0
        self._is_brief = not self._expected() and _pixels(plan) < FEW_PIXELS

    def begin(self) -> None:
        """Store this version of the study, before any of its work."""
        plan, store = self.plan, self.store
        if plan.study.plugins.key:
            store.put(f"plugins/{plan.study.plugins.key}", plan.study.plugins.json)
        for number, search in enumerate(plan.searches):
            for trial in search.withdrawn:
                delete_trial(store, search.record, trial)
            for trial in search.record.trials if search.inherited else ():
                write_trial(store, search.record, trial)
            if not search.trials_left:
                self._conclude(number)
        record = study_record(plan, self._rows, self._searches)
        write_study(store, record)
        if plan.acceptance:
            store_acceptance(store, plan.acceptance, record)

    def run(self, pool: Pool, show: Callable[[Progress], None]) -> None:
        """Work until nothing is missing."""
        self.pool, self._show, scheduler = pool, show, self.scheduler
        self._scale()
        if self._expected():
            pool.search(self._searches)
        while scheduler.unfinished or scheduler.running or self._expected():
            for worker, assignment in scheduler.assign(time.monotonic()):
                self._began = self._began or time.monotonic()
                if (failure := f"failures/{assignment.segment.run.keys[-1]}") in self.store.index:
                    self.store.delete(failure)
                pool.assign(worker, assignment, self.store.was_reported(assignment.checkpoint or ""))
            if not scheduler.ended:
                self._scale()
                pool.wait(SECONDS_BETWEEN_UPDATES, self._handle)
                for worker in scheduler.end_stalls(time.monotonic()):
                    pool.kill(worker)
            self._settle()

    def _scale(self) -> None:
        workers = self.scheduler.workers
        idle = workers.keys() - self.scheduler.running.keys()
        demand = self.scheduler.demand(self._expected())
        if self._is_brief and (not self._began or time.monotonic() < self._began + SECONDS_ALONE):
            demand = Counter((+demand).keys())
        for worker in self.pool.scale(demand, idle):
            workers.pop(worker, None)

    def _expected(self) -> Counter[Scaling]:
        """The runs that the open searches have at once."""
        expected: Counter[Scaling] = Counter()
        for search, ended in zip(self.plan.searches, self._ended, strict=True):
            if left := search.record.budget - len(ended):
                expected[search.samples[0][0].scaling] += min(search.record.batch, left) * len(
                    search.samples[0]
                )
        return expected

    def _handle(self, event: Any) -> None:
        match event:
            case Ready(worker) if worker in self.pool.workers:
                self.scheduler.workers[worker] = self.pool.workers[worker]
            case TrialStep():
                self._advance(event)
            case TrialEnded():
                self._end_trial(event)
            case EpochsEnded(worker, entries) if worker in self.scheduler.running:
                run = self.scheduler.running[worker].segment.run
                if latest := validation_summary(entries[-1]):
                    self._validation[run.label] = latest
                name = next((line for line, row in self._rows.items() if run in row.runs), "")
                self.observer.epochs_ended(self._lines.get(name), run.name, run.seed, entries)
            case Heartbeat() | Stored() | Finished() | Lost():
                if isinstance(event, Stored):
                    self.store.remember(event.written)
                self.scheduler.handle(event, time.monotonic())
        self._settle()

    def _settle(self) -> None:
        while self.scheduler.ended:
            run, failure = self.scheduler.ended.pop(0)
            if trial := self._trial_of.pop(run, None):
                trial.failure = trial.failure or failure
                self._report(trial)
            elif failure:
                self._fail(run, failure)
        if (now := time.monotonic()) > self._next_update:
            self._show(self._progress(now))
            self._next_update = now + max(1, 20 * (time.monotonic() - now))

    def _queue(self, runs: Sequence[RunPlan]) -> None:
        self.store.verify((run.record for run in runs), arrays=bool(self.plan.study.figures))
        segments = missing_segments(runs, self.store.index, self.scheduler.coming)
        self._epochs_queued += sum(segment.epochs for segment in segments)
        self.scheduler.add(segments)

    def _fail(self, run: RunPlan, failure: Failure) -> None:
        self.observer.failed(run.label, failure.reason)
        record = FailureRecord(reason=failure.reason, log=failure.log, summary=failure.summary)
        self.store.write(f"failures/{run.keys[-1]}", record)

    def _advance(self, step: TrialStep) -> None:
        if not (trial := self._trials.get((step.search, step.number))):
            trial = Trial(step, self.plan.searches[step.search], self.plan.planner, self.store)
            self._trials[step.search, step.number] = trial
            if step.prunable:
                write_trial(self.store, self._searches[step.search], trial.record())
        self._queue(trial.advance())
        self._trial_of |= {run: trial for run in trial.step if run in self.scheduler.unfinished}
        self._report(trial)

    def _report(self, trial: Trial) -> None:
        if not any(run in self._trial_of for run in trial.step):
            self.pool.answer(trial.request, trial.report())

    def _end_trial(self, ended: TrialEnded) -> None:
        search, record = self._searches[ended.search], ended.record
        if trial := self._trials.pop((ended.search, record.number), None):
            record = trial.record(record)
        self._ended[ended.search][record.number] = record
        write_trial(self.store, search, record)
        label = f"{search.variant} / trial {record.number}"
        if record.retry:
            self.observer.failed(label, record.error)
        elif record.error:
            self.observer.say(f"{label} is ruled out: {record.error}")
        if len(self._ended[ended.search]) == search.budget:
            self._conclude(ended.search)
            write_study(self.store, study_record(self.plan, self._rows, self._searches))

    def _conclude(self, number: int) -> None:
        from orchestrator.search.optimiser import importance

        search, trials = self.plan.searches[number], self._ended[number].values()
        record = concluded(search.record, trials)
        self._searches[number] = record.model_copy(update={"importance": importance(record)})
        if (row := search.winning_row(record)) and search.family.name not in self._rows:
            self._rows[search.family.name] = plan_row(self.plan.planner, row)
            self._queue(self._rows[search.family.name].runs)
        elif not row and not any(trial.retry for trial in trials):
            self.observer.failed(search.family.name, f"The search has no row: {record.why_no_winner()}.")

    def _progress(self, now: float) -> Progress:
        scheduler, seeds = self.scheduler, self.plan.study.seeds
        running = [
            RunProgress(
                run.label,
                run.keys[-1],
                each.epochs,
                run.epochs,
                now - each.heard,
                self._validation.get(run.label, ""),
            )
            for each in scheduler.running.values()
            for run in [each.segment.run]
        ]
        under_way = sum(max(0, each.epochs - each.segment.start) for each in scheduler.running.values())
        left = [search.budget - len(ended) for search, ended in zip(self._searches, self._ended, strict=True)]
        unproposed = sum(map(search_epochs, [self.plan] * len(left), self.plan.searches, left))
        begun = sum(run.epochs for trial in self._trials.values() for run in trial.step)
        runs = sum(len(row.runs) for row in self._rows.values())
        unserved = scheduler.demand(self._expected()).keys() - scheduler.workers.values()
        return Progress(
            runs_done=runs - len(scheduler.unfinished.keys() - self._trial_of.keys()),
            runs=runs + len(seeds) * sum(map(bool, left)),
            trials_done=sum(map(len, self._ended)),
            trials=sum(search.budget for search in self._searches),
            epochs_done=self._epochs_queued - scheduler.epochs_left + under_way,
            epochs_left=max(0, scheduler.epochs_left - under_way + unproposed - begun),
            seconds=now - self._began,
            running=running,
            shortfall=next(filter(None, map(self.pool.shortfall, unserved)), None),
            dashboard=self.pool.dashboard,
        )


def _pixels(plan: StudyPlan) -> int:
    """How many the missing segments train and score on."""
    total = 0
    for segment in plan.segments:
        settings = segment.run.settings
        splits = plan.planner.splits(settings)
        images = sum(len(splits.named(each.set)) for each in segment.scorings)
        images += segment.epochs and segment.epochs * len(splits.train)
        if (total := total + images * getattr(settings.model, "input_size", 32) ** 2) > FEW_PIXELS:
            break
    return total
