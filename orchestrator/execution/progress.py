"""What a running study shows of itself."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class RunProgress:
    label: str
    state: str
    epochs_done: float
    epochs: int


@dataclass(frozen=True)
class Progress:
    runs_done: int
    runs: int
    trials_done: int
    trials: int
    epochs_done: float
    epochs_left: float
    seconds_left: float | None
    running: list[RunProgress]


class Observer(Protocol):
    def started(self, dashboard: str | None, token: str | None) -> None: ...

    def progressed(self, progress: Progress) -> None: ...

    def run_done(self) -> None: ...

    def failed(self, label: str, reason: str) -> None: ...

    def say(self, line: str) -> None: ...
