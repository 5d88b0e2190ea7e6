"""How far a study has come."""

from dataclasses import dataclass
from typing import Literal

from orchestrator.store.checkpoints import KEPT, ROLLING, key_of
from orchestrator.store.locks import running_studies
from orchestrator.store.records import Activity, RunRecord, StudyRecord
from orchestrator.store.store import Store


@dataclass(frozen=True)
class RunStatus:
    run: RunRecord
    state: Literal["done", "running", "failed", "waiting"]
    epochs_done: int
    reason: str = ""


@dataclass(frozen=True)
class StudyStatus:
    study: StudyRecord
    running: bool
    activity: Activity | None
    runs: list[RunStatus]


def study_status(store: Store, name: str) -> StudyStatus:
    study = store.study(name)
    running = name in running_studies(store)
    activity = store.activity(name) if running else None
    saved = {key_of(path) for path in store.checkpoints.folder.glob("*") if path.suffix in (KEPT, ROLLING)}

    def status(run: RunRecord) -> RunStatus:
        if activity and run.state in activity.running:
            return RunStatus(run, "running", activity.running[run.state])
        if is_done(store, run):
            return RunStatus(run, "done", run.epochs)
        epochs = max((epoch for epoch, key in enumerate(run.trail, 1) if key in saved), default=0)
        failure = store.failure(run.state)
        return (
            RunStatus(run, "failed", epochs, failure.reason) if failure else RunStatus(run, "waiting", epochs)
        )

    return StudyStatus(study, running, activity, [status(run) for run in study.runs])


def is_done(store: Store, run: RunRecord) -> bool:
    return all(store.has_scores(link.key) for link in run.scores) and not store.checkpoints.is_damaged(
        run.state
    )
