"""What a running study shows of itself."""

from dataclasses import dataclass
from typing import Protocol

from orchestrator.store.records import Activity

SECONDS_OF_SILENCE = 15  # after which a run is shown as stalled


@dataclass(frozen=True)
class RunProgress:
    label: str
    state: str
    epochs_done: float
    epochs: int
    silence: float
    """The seconds since its worker showed a sign of work."""
    validation: str = ""
    """Its latest validation scores, in words."""

    @property
    def stalled(self) -> bool:
        return self.silence > SECONDS_OF_SILENCE


@dataclass(frozen=True)
class Progress:
    runs_done: int
    runs: int
    trials_done: int
    trials: int
    epochs_done: float
    epochs_left: float
    seconds: float
    """Since the first segment began."""
    running: list[RunProgress]
    shortfall: str | None
    """What the cluster lacks for the work that waits."""
    dashboard: str | None

    @property
    def seconds_left(self) -> float | None:
        moving = self.epochs_done and not all(run.stalled for run in self.running)
        return self.seconds * self.epochs_left / self.epochs_done if moving else None

    def activity(self, time: float) -> Activity:
        return Activity(
            time=time,
            running={run.state: int(run.epochs_done) for run in self.running},
            stalled={run.state: run.silence for run in self.running if run.stalled},
            seconds_left=self.seconds_left,
            dashboard=self.dashboard,
        )


class Observer(Protocol):
    def failed(self, label: str, reason: str) -> None: ...

    def epochs_ended(self, row: int | None, name: str, seed: int, entries: list[dict[str, float]]) -> None:
        """`row` is the run's line in the table, counted from 1. A trial has none."""

    def say(self, line: str) -> None: ...
