"""What workers, trials and the engine tell each other. Importing this costs nothing."""

from dataclasses import dataclass
from typing import Any

ENGINE = "engine"  # the engine's mailbox; a lane's mailbox has the lane's name


@dataclass(frozen=True)
class Job:
    """A segment for a lane: the workers that train one run at a time."""

    number: int
    plugins: bytes
    segment: bytes
    """Pickled apart from the plugins, which must be loaded before it can be read."""


@dataclass(frozen=True)
class Stop:
    """No run needs the rest of this job."""

    number: int


@dataclass(frozen=True)
class Retire:
    """The lane gives its resources back."""


@dataclass(frozen=True)
class Ready:
    lane: str


@dataclass(frozen=True)
class Stepped:
    lane: str
    epochs: float


@dataclass(frozen=True)
class Saved:
    lane: str
    epoch: int
    summary: str


@dataclass(frozen=True)
class Scored:
    lane: str
    summary: str


@dataclass(frozen=True)
class Failure:
    reason: str
    log: str = ""
    diverged: bool = False
    """Whether the settings themselves are at fault, so that another attempt would end the same way."""


@dataclass(frozen=True)
class Finished:
    lane: str
    failure: Failure | None = None
    reusable: bool = True
    """False if the lane's workers are about to be replaced."""


@dataclass(frozen=True)
class Lost:
    """A worker group has ended."""

    lanes: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class TrialWanted:
    search: int
    number: int
    point: dict[str, Any]

    @property
    def mailbox(self) -> str:
        return f"trial {self.search} {self.number}"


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


@dataclass(frozen=True)
class Crashed:
    """A thread of the driver has failed."""

    error: BaseException
