"""What the store holds. These models are its format: a change here needs a new format version."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Split = Literal["train", "validation", "test"]


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Provenance(Record):
    """Where and with what a state was trained or a score computed."""

    finished: str
    device: str
    threads: int
    workers: int
    versions: dict[str, str]
    code: dict[str, str]


class StateRecord(Record):
    """How a training state came about. It outlives the state's checkpoint."""

    history: list[dict[str, Any]]
    """One entry per epoch since the initial weights, as `Trainer.history` gives them."""
    provenance: Provenance


class StoredScore(Record):
    metric: str
    group: str
    value: float | None
    note: str = ""
    low: float | None = None
    high: float | None = None


class ScoreRecord(Record):
    """All that one protocol measured on one set for one state."""

    scores: list[StoredScore]
    provenance: Provenance


class ScoreLink(Record):
    """A score record that a run needs. Its metrics are named `prefix + metric + suffix`."""

    key: str
    split: Split
    protocol: str
    rate: float | None
    epoch: int
    prefix: str = ""
    suffix: str = ""
    data: str = ""
    """The fingerprint of the set that is scored."""


class RunRecord(Record):
    row: str
    seed: int
    state: str
    """The key of the final state."""
    epochs: int
    forks: list[str]
    """Keys of earlier states from which a run with related settings would branch."""
    scores: list[ScoreLink]
    trail: list[str] = []
    """The key of the state after each epoch."""


class RowRecord(Record):
    name: str
    variant: str
    point: dict[str, Any]
    """The values that a grid or search gave this row, by dotted key."""
    settings: dict[str, Any]
    data: str
    """The fingerprint of its training set."""


class TrialRecord(Record):
    number: int
    point: dict[str, Any]
    state: Literal["complete", "pruned", "failed"]
    values: list[float] | None
    """The objectives on validation identities, averaged over the trial's seeds; None unless complete."""
    constraints: list[float] | None
    """The constrained metrics, likewise."""
    curve: dict[int, float]
    """The first objective by number of epochs trained, where the trial could have been pruned."""
    states: list[str]
    """The key of each seed's final state."""
    error: str = ""
    retry: bool = False
    """Whether it failed for a reason other than its settings, and so is run again with the study."""


class Objective(Record):
    metric: str
    group: str
    direction: Literal["maximize", "minimize"]


class Constraint(Record):
    metric: str
    group: str
    at_least: float | None
    at_most: float | None


class SearchRecord(Record):
    variant: str
    space: dict[str, Any]
    """By dotted key: {"choices": [...]} or {"low", "high", "log", "integer"}."""
    objectives: list[Objective]
    constraints: list[Constraint]
    budget: int
    trials: list[TrialRecord]
    front: list[int]
    """The numbers of the Pareto-optimal trials."""
    winner: int | None
    importance: dict[str, float]
    context: str
    """A hash of all, other than the space and the budget, that the trials' results depend on."""
    unfinished: list[str] = []
    """The keys of the states of trials that have started and not ended."""


class CountRecord(Record):
    attribute: str
    value: str
    identities: int
    images: int


class DataRecord(Record):
    """One set that the study reads."""

    name: str
    """`train`, `validation`, `test`, or the name of a further test set."""
    source: str
    generated: bool
    fingerprint: str
    images: int
    identities: int
    counts: list[CountRecord]
    notes: list[str]


class StudyRecord(Record):
    """A study as last planned. It links to its work by key, whether or not that work is done."""

    name: str
    description: str
    spec_file: str
    plugins: list[str]
    seeds: list[int]
    table: dict[str, Any]
    """A dumped `layout.Table`."""
    figures: list[dict[str, Any]]
    """Dumped `layout.Figure`s."""
    rows: list[RowRecord]
    runs: list[RunRecord]
    searches: list[SearchRecord]
    data: list[DataRecord]
    code: dict[str, str]
    """The code fingerprint of each component in use."""
    code_before: dict[str, str] = {}
    """The fingerprints before the latest edit, until the study has been finished with the new code."""


class FailureRecord(Record):
    """Why the last attempt at a run failed."""

    reason: str
    log: str


class AcceptedCode(Record):
    """Code changes that the user declared harmless."""

    stands_for: dict[str, str]
    """By a newer code fingerprint, the older one under which its results are stored."""


class Activity(Record):
    """What a running study is doing, for `status` in another terminal."""

    running: dict[str, int]
    """Epochs done, by the final state key of each run in progress."""
    seconds_left: float | None
    dashboard: str | None
