"""Progress and time left, for the terminal and for `status`."""

import time
from collections.abc import Collection
from contextlib import suppress

from orchestrator.execution.engine import Engine
from orchestrator.execution.progress import Progress, RunProgress
from orchestrator.plan.runs import RunPlan
from orchestrator.plan.study import StudyPlan
from orchestrator.store.records import Activity


class Meter:
    def __init__(
        self, plan: StudyPlan, engine: Engine, trial_runs: Collection[RunPlan], dashboard: str | None
    ) -> None:
        self.plan, self.engine, self.trial_runs, self.dashboard = plan, engine, trial_runs, dashboard
        self._began: float | None = None
        self._next = 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() > self._next

    def read(self) -> Progress:
        now, engine, searches = time.monotonic(), self.engine, self.plan.searches
        if self._began is None and engine.active:
            self._began = now
        running = [
            RunProgress(
                each.segment.run.label, each.segment.run.keys[-1], each.epochs, each.segment.run.epochs
            )
            for each in engine.active.values()
        ]
        unsaved = sum(each.epochs - each.saved for each in engine.active.values())
        done = len(engine.written) + unsaved
        open_trials = sum(run.epochs for run in self.trial_runs)
        left = max(
            0, len(engine.backlog.states_to_train()) + self.plan.search_epochs()[1] - open_trials - unsaved
        )
        seconds_left = (now - self._began) * left / done if done and self._began else None
        activity = Activity(
            running={run.state: int(run.epochs_done) for run in running},
            seconds_left=seconds_left,
            dashboard=self.dashboard,
        )
        with suppress(OSError):  # on a full disk, let the runs fail with their own reason
            self.plan.store.put_activity(self.plan.study.name, activity)
        runs = self.plan.runs
        # Counting is slower in a large study, so it is done less often there.
        self._next = now + max(1, 50 * (time.monotonic() - now))
        return Progress(
            runs_done=sum(run not in engine.backlog for run in runs),
            runs=len(runs) + len(self.plan.study.seeds) * sum(search.trials_left > 0 for search in searches),
            trials_done=sum(len(search.record.trials) for search in searches),
            trials=sum(search.record.budget for search in searches),
            epochs_done=done,
            epochs_left=left,
            seconds_left=seconds_left,
            running=running,
        )
