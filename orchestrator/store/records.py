"""What the store holds. These models are its format: a field that is added needs a default."""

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
    precision: str = ""
    plugins: str = ""
    """The key of the plugins' source text, if there were any."""
    accepted: dict[str, str] = {}
    """By component, the earlier code that trained some of the epochs and that the user accepted."""


class StateRecord(Record):
    """How a training state came about. It outlives the state's checkpoint."""

    history: list[dict[str, Any]]
    """One entry per epoch since the initial weights, as `Trainer.history` gives them."""
    provenance: Provenance
    witness: list[float] = []
    """The network's embedding of a fixed image, by which an export knows that it is the same network."""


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
    initial: str = ""
    """The key of the untrained state."""
    accepted: dict[str, str] = {}
    """By component, the earlier code whose results the run takes over."""
    seeded: bool = True
    """False for a finished model. No seed changes it, so its row has this one run."""
    monitor: str = ""
    """The stamp of those validation scores in its history that hold for this study's validation set."""
    best: str = ""
    """The metric and group that pick the epoch which is reported, unless that is the last."""

    def scores_by_state(self) -> dict[str, list[str]]:
        """The keys of its scores, by the state that is scored. The final state is always among them."""
        found: dict[str, list[str]] = {self.state: []}
        for link in self.scores:
            early = self.trail[link.epoch - 1] if 0 < link.epoch < self.epochs else self.initial
            found.setdefault(self.state if link.epoch == self.epochs else early, []).append(link.key)
        return found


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
    state: Literal["complete", "pruned", "failed", "running"]
    values: list[float] | None
    """The objectives on validation identities, averaged over the trial's seeds; None unless complete."""
    constraints: list[float] | None
    """The constrained metrics, likewise."""
    curve: dict[int, float]
    """The first objective by number of epochs trained, where the trial could have been pruned."""
    states: list[str]
    """The key of each seed's final state."""
    error: str = ""
    summary: str = ""
    """The kind of failure. Unlike the error, it names no file and no person."""
    retry: bool = False
    """Whether it is run again with the study, as when it failed for a reason other than its settings."""
    trail: list[str] = []
    """The key of every state of its runs."""
    reached: list[str] = []
    """The key of the last state at which each seed was scored."""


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
    id: str = ""
    """Where its trials are stored, each by itself. Format 1 has none, and holds them here."""
    sampler: str = "tpe"
    sampler_seed: int = 0
    batch: int = 4
    unfinished: list[str] = []
    """The keys of the states of trials that have started and not ended."""

    def why_no_winner(self) -> str:
        if any(trial.values for trial in self.trials):
            return f"none of its {len(self.trials)} trials met the constraints"
        reasons = dict.fromkeys(
            trial.summary or "it failed" for trial in self.trials if trial.state == "failed"
        )
        return f"each of its {len(self.trials)} trials was ruled out, because {' or '.join(reasons)}"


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
    """One version of a study. It links to its work by key, whether or not that work is done."""

    name: str
    version: str = ""
    started: str = ""
    """When this version was last made the current one."""
    options: list[str] = []
    """The overrides and recipe that it was run with."""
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


class FailureRecord(Record):
    """Why the last attempt at a run failed."""

    reason: str
    log: str
    summary: str = "`status` has the reason"
    """The kind of failure. Unlike the reason, it names no file and no person."""


class Acceptance(Record):
    """Edits to code that the user declared harmless."""

    changes: dict[str, tuple[str, str]]
    """By component, its fingerprint before and after."""
    settings: dict[str, list[str]]
    """By component, the settings that it had before."""
    format: int
    """The store format of the results that were accepted."""


class Driver(Record):
    """The process that runs a study."""

    host: str
    pid: int
    started: float


class Activity(Record):
    """What a running study is doing, for `status` in another terminal."""

    time: float
    running: dict[str, int] = {}
    """Epochs done, by the final state key of each run in progress."""
    stalled: dict[str, float] = {}
    """Likewise, the seconds for which a run has shown no sign of work."""
    seconds_left: float | None = None
    dashboard: str | None = None
