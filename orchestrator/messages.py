"""What the session, its workers and its trials tell each other. Importing this costs nothing.

A worker trains one segment at a time. With `resources.workers` above 1 it is several processes.
"""

from dataclasses import dataclass, field
from typing import Any

SESSION = "session"  # the session's address; a worker's or a trial's is its name
VALIDATION = "validation/"


@dataclass(frozen=True)
class Failure:
    reason: str
    summary: str
    """The kind of failure, for outputs that get shared. It names no file and no person."""
    log: str = ""
    diverged: bool = False
    """Whether the settings themselves are at fault, so that another attempt would end the same way."""


@dataclass(frozen=True)
class Ready:
    worker: str


@dataclass(frozen=True)
class Heartbeat:
    """A sign of work. `epochs` is how far the run has come."""

    worker: str
    epochs: float = 0


@dataclass(frozen=True)
class EpochsEnded:
    """The plain numbers of a run's history, for the epochs that this segment has not reported yet."""

    worker: str
    entries: list[dict[str, float]]


def with_validation_scores(entry: dict[str, Any], stamp: str) -> dict[str, Any]:
    """An epoch's entry with its validation scores as plain numbers, unless they were measured otherwise."""
    measured = entry.get("validation")
    if not isinstance(measured, dict) or measured.get("stamp") != stamp:
        return entry
    return entry | {VALIDATION + name: value for name, value in measured["scores"].items()}


@dataclass(frozen=True)
class Stored:
    """Objects that have been written, with the content of the records, and objects about to be deleted."""

    worker: str
    written: dict[str, bytes | None]
    deleted: list[str] = field(default_factory=list)
    summary: str = ""


@dataclass(frozen=True)
class Finished:
    """The segment is done, has failed, or could not read the checkpoint that it starts from."""

    worker: str
    failure: Failure | None = None
    unreadable: str | None = None
    reusable: bool = True
    """False if the worker is about to be replaced."""


@dataclass(frozen=True)
class Lost:
    """The workers of one Ray Train group are gone."""

    workers: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Fatal:
    """The study cannot go on."""

    reason: str
    bad_input: bool = False


@dataclass(frozen=True)
class TrialStep:
    """A trial asks to be trained as far as its next report."""

    search: int
    number: int
    point: dict[str, Any]
    prunable: bool

    @property
    def name(self) -> str:
        return f"search {self.search} trial {self.number}"


@dataclass(frozen=True)
class TrialReport:
    """A trial's validation metrics after an epoch, averaged over its seeds."""

    epoch: int
    values: list[float]
    constraints: list[float]
    final: bool
    failure: Failure | None = None


@dataclass(frozen=True)
class TrialEnded:
    search: int
    record: Any
    """A `TrialRecord`."""
