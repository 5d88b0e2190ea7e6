"""What a worker is told when it starts."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class StudyConfig:
    """What holds for all of a study's segments."""

    results: str
    selects: bool
    plugins: bytes
    folder: str
    """The driver's current folder, from which plugins open relative paths."""
    shared: tuple[str, ...] = ()
    """On a cluster, the paths that every node must have."""
    announcement: str | None = None
    """On a cluster, an object that only the driver's own store has."""
    environment: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class GroupConfig:
    """One Ray Train worker group."""

    name: str
    workers: tuple[str, ...]
    """One name for all of its processes, or one for each."""
    processes: int
    cpus: int
    gpus: float
    accelerator: str | None
    meeting_file: str | None
    """Where processes on one machine meet. torch's own rendezvous would listen on every interface."""
