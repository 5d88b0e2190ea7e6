"""What the engine needs of whatever trains its segments."""

import queue
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from orchestrator.execution.messages import Finished
from orchestrator.execution.segment import Assignment
from orchestrator.plan.capacity import Shape

Inbox = queue.SimpleQueue[Any]


class Lanes(Protocol):
    """Places that each train one segment at a time. Their messages arrive in the engine's inbox."""

    shapes: dict[str, Shape]
    """The lanes that are running or starting."""

    def balance(self, waiting: Mapping[Shape, int], expected: Mapping[Shape, int], idle: set[str]) -> None:
        """Start lanes for runs that wait or are expected soon, and retire idle lanes that have none."""

    def begin(self, lane: str, assignment: Assignment, title: str) -> None: ...

    def log(self, lane: str, line: str) -> None: ...

    def stop(self, lane: str) -> None:
        """Ask the lane to abandon its segment."""

    def end(self, finished: Finished) -> None: ...

    def forget(self, lanes: tuple[str, ...], reason: str) -> bool:
        """Note that a group has ended. Returns whether its one segment may be to blame."""

    def wait(self, seconds: float, handle: Callable[[Any], None]) -> None:
        """Let the work go on, and pass on the messages that come of it."""
