"""How far a study has come."""

from dataclasses import dataclass
from typing import Literal

from orchestrator.store.records import Activity, FailureRecord, RunRecord, StudyRecord
from orchestrator.store.store import Store


@dataclass(frozen=True)
class RunStatus:
    run: RunRecord
    state: Literal["done", "running", "stalled", "failed", "waiting"]
    epochs_done: int
    failure: FailureRecord | None = None


def run_statuses(store: Store, study: StudyRecord, activity: Activity | None = None) -> list[RunStatus]:
    store.verify(study.runs, arrays=bool(study.figures))

    def status(run: RunRecord) -> RunStatus:
        if store.is_done(run):
            return RunStatus(run, "done", run.epochs)
        if activity and run.state in activity.running:
            state: Literal["running", "stalled"] = "stalled" if run.state in activity.stalled else "running"
            return RunStatus(run, state, activity.running[run.state])
        epochs = max(
            (epoch for epoch, key in enumerate(run.trail, 1) if store.index.checkpoint(key)), default=0
        )
        failure = store.read(FailureRecord, f"failures/{run.state}")
        return RunStatus(run, "failed" if failure else "waiting", epochs, failure)

    return [status(run) for run in study.runs]


def is_finished(store: Store, study: StudyRecord) -> bool:
    searched = all(len(search.trials) >= search.budget for search in study.searches)
    return searched and all(each.state == "done" for each in run_statuses(store, study))
