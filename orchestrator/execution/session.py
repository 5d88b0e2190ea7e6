"""One invocation of a study: its rows' runs, its searches, and the rows that those choose."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

from orchestrator.errors import ExecutionError
from orchestrator.execution.engine import Engine
from orchestrator.execution.lanes import Lanes
from orchestrator.execution.messages import Crashed, Failure, Scored, TrialEnded, TrialReport, TrialWanted
from orchestrator.execution.meter import Meter
from orchestrator.execution.progress import Observer
from orchestrator.execution.trials import TrialWatch
from orchestrator.plan.capacity import Shape
from orchestrator.plan.runs import RunPlan
from orchestrator.plan.searches import SearchPlan
from orchestrator.plan.study import StudyPlan
from orchestrator.store.garbage import drop_unneeded

SECONDS_BETWEEN_UPDATES = 0.5


class Session:
    def __init__(self, plan: StudyPlan, observer: Observer) -> None:
        self.plan, self.observer, self.store = plan, observer, plan.store
        self.failures = 0
        self.backlog = plan.backlog()
        self._trials: dict[tuple[int, int], TrialWatch] = {}
        self._trial_of: dict[RunPlan, TrialWatch] = {}
        for search in plan.searches:
            if not search.trials_left and search.record.winner is None:
                self._conclude(search)
        plan.save()

    @property
    def unfinished(self) -> bool:
        return bool(self.backlog) or any(search.trials_left for search in self.plan.searches)

    def run(
        self, lanes: Lanes, answer: Callable[[TrialWanted, TrialReport], None], dashboard: str | None
    ) -> None:
        """Work until nothing is missing. `answer` takes a report to the trial that it is for."""
        self._answer = answer
        self.engine = Engine(self.plan, self.backlog, lanes, self._run_ended)
        meter = Meter(self.plan, self.engine, self._trial_of.keys(), dashboard)
        while self.unfinished or self.engine.active:
            self.engine.dispatch(self._expected())
            if meter.due:
                self.observer.progressed(meter.read())
            lanes.wait(SECONDS_BETWEEN_UPDATES if self.unfinished or self.engine.active else 0, self._handle)
        self.observer.progressed(meter.read())
        if not self.failures:
            self.plan.code_before = {}
            self.plan.save()
            drop_unneeded(self.store, self.engine.written)

    def _expected(self) -> Counter[Shape]:
        """Runs that the searches will soon ask for."""
        expected: Counter[Shape] = Counter()
        for search in self.plan.searches:
            if search.trials_left:
                runs = search.samples[0]
                expected[runs[0].shape] += min(search.search.batch, search.trials_left) * len(runs)
        for run in self._trial_of:
            expected[run.shape] = max(1, expected[run.shape] - 1)
        return expected

    def _handle(self, message: Any) -> None:
        if isinstance(message, Crashed):
            raise ExecutionError(f"Ray has failed: {message.error}") from message.error
        if isinstance(message, TrialWanted):
            self._start_trial(message)
        elif isinstance(message, TrialEnded):
            self._end_trial(message)
        else:
            self.engine.handle(message)
            for watch in self._trials.values() if isinstance(message, Scored) else ():
                self._report(watch)

    def _run_ended(self, run: RunPlan, failure: Failure | None) -> None:
        if watch := self._trial_of.get(run):
            watch.failure = watch.failure or failure
            self._report(watch)
        elif failure:
            self._fail(run.label, failure.reason)
        else:
            self.observer.run_done()

    def _start_trial(self, wanted: TrialWanted) -> None:
        watch = TrialWatch(wanted, self.plan.searches[wanted.search], self.plan.planner, self.store)
        self._trials[wanted.search, wanted.number] = watch
        for run in watch.runs:
            self._trial_of[run] = watch
            self.backlog.add(run, 0)
        self._note_unfinished(self.plan.searches[wanted.search])
        self._report(watch)

    def _report(self, watch: TrialWatch) -> None:
        for report in watch.reports():
            self._answer(watch.wanted, report)

    def _end_trial(self, ended: TrialEnded) -> None:
        search, trial = self.plan.searches[ended.search], ended.record
        watch = self._trials.pop((ended.search, trial.number), None)
        runs = watch.runs if watch else []
        for run in runs:
            del self._trial_of[run]
            self.engine.withdraw(run)
        search.record.trials.append(trial.model_copy(update={"states": [run.keys[-1] for run in runs]}))
        label = f"{search.family.name} / trial {trial.number}"
        if trial.retry:
            self._fail(label, trial.error)
        elif trial.error:
            self.observer.say(f"{label} is ruled out: {trial.error}")
        if not search.trials_left:
            self._conclude(search)
        self._note_unfinished(search, set() if trial.retry else {key for run in runs for key in run.keys})

    def _note_unfinished(self, search: SearchPlan, ended: Collection[str] = ()) -> None:
        """Save the study, with the states that a trial might be resumed from."""
        kept = set() if search.record.winner is not None else set(search.record.unfinished) - set(ended)
        under_way = (run for run, watch in self._trial_of.items() if watch.record is search.record)
        search.record.unfinished = sorted(kept.union(*(run.keys for run in under_way)))
        self.plan.save()

    def _conclude(self, search: SearchPlan) -> None:
        from orchestrator.execution.optimiser import conclude

        record = search.record
        conclude(record)
        if any(trial.retry for trial in record.trials):
            record.winner = None  # a winner picked without them might not be the search's real one
        elif (row := search.winning_row()) is None:
            met = "met the constraints" if any(trial.values for trial in record.trials) else "gave a result"
            self._fail(
                search.family.name, f"None of the search's {record.budget} trials {met}, so it has no row."
            )
        else:
            for rank, run in enumerate(self.plan.add_row(search.family.name, row)):
                self.backlog.add(run, rank)

    def _fail(self, label: str, reason: str) -> None:
        self.failures += 1
        self.observer.failed(label, reason)
