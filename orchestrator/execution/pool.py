"""What a session needs of whatever trains its segments and runs its trials."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from orchestrator.messages import TrialReport, TrialStep
from orchestrator.plan.capacity import Scaling
from orchestrator.plan.segments import Assignment
from orchestrator.store.records import SearchRecord


class Pool(Protocol):
    workers: dict[str, Scaling]
    """The workers that are running or starting."""
    dashboard: str | None

    def scale(self, demand: Mapping[Scaling, int], idle: set[str]) -> list[str]:
        """Ask for the workers that there is work for. Returns the idle ones that are given back."""

    def shortfall(self, scaling: Scaling) -> str | None:
        """Why no such worker can start for now, if so."""

    def assign(self, worker: str, assignment: Assignment, is_new: bool) -> None:
        """`is_new` says that another worker has only just written its checkpoint."""

    def kill(self, worker: str) -> None: ...

    def search(self, searches: Sequence[SearchRecord]) -> None:
        """Start proposing trials."""

    def answer(self, trial: TrialStep, report: TrialReport) -> None: ...

    def wait(self, seconds: float, handle: Callable[[Any], None]) -> None:
        """Let the work go on, and pass on the events that come of it."""
