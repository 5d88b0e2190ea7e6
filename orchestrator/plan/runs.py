"""A run's keys: each state is named by a hash of everything that has influenced it so far."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairtrain.data.splits import Splits, open_splits
from fairtrain.errors import InputError
from fairtrain.training import schedule
from orchestrator.plan.capacity import Capacity, Shape
from orchestrator.plan.code import LOOP, fingerprint
from orchestrator.plan.hashing import digest
from orchestrator.plan.scorings import Scoring, checked, final_scorings, validation_scorings
from orchestrator.spec.rows import Row
from orchestrator.spec.search import Search
from orchestrator.spec.settings import RunSettings, effective
from orchestrator.spec.study import Study
from orchestrator.store.records import RunRecord, ScoreLink

NOT_HASHED = {"extra_epochs", "compile"}


@dataclass(frozen=True, eq=False)
class RunPlan:
    name: str
    seed: int
    settings: RunSettings
    shape: Shape
    keys: list[str]
    """The state after 0, 1, ... epochs."""
    forks: set[int]
    scorings: dict[Scoring, str]
    """The key of each score record."""
    code: dict[str, str]
    data: dict[str, str]
    """The fingerprint of each set that it reads."""

    @property
    def epochs(self) -> int:
        return len(self.keys) - 1

    @property
    def label(self) -> str:
        return f"{self.name} / seed {self.seed}"

    @cached_property
    def record(self) -> RunRecord:
        links = [
            ScoreLink(
                key=key,
                split=scoring.split,
                protocol=scoring.evaluation.protocol,
                rate=scoring.evaluation.rate,
                epoch=scoring.epoch,
                prefix=scoring.prefix,
                suffix=scoring.suffix,
                data=self.data[scoring.set],
            )
            for scoring, key in self.scorings.items()
        ]
        forks = [self.keys[epoch] for epoch in sorted(self.forks)]
        return RunRecord(
            row=self.name,
            seed=self.seed,
            state=self.keys[-1],
            epochs=self.epochs,
            forks=forks,
            scores=links,
            trail=self.keys[1:],
        )


def set_fingerprint(splits: Splits, name: str) -> str:
    faces = splits.named(name)
    return digest(faces.fingerprint, faces.attribute_fingerprint)


class Planner:
    """Turns a study's rows and trials into run plans."""

    def __init__(self, study: Study, capacity: Capacity, accepted_code: dict[str, str]) -> None:
        self.study, self.capacity, self.accepted_code = study, capacity, accepted_code
        self.selects = bool(study.searches)
        self._splits: dict[str, Splits] = {}

    def splits(self, settings: RunSettings) -> Splits:
        key = settings.data.model_dump_json()
        if key not in self._splits:
            self._splits[key] = open_splits(settings.data, self.selects)
        return self._splits[key]

    def runs(self, row: Row) -> list[RunPlan]:
        """The row with each of the study's seeds."""
        return self._plan(row, row.name, self.study.seeds, None)

    def trial(self, row: Row, name: str, search: Search) -> list[RunPlan]:
        """The row as a trial, with each of the search's seeds."""
        return self._plan(row, name, search.seeds or self.study.seeds[:1], search)

    def hashed_code(self, component: str) -> str:
        """The fingerprint under which the component's results are stored."""
        current = fingerprint(component)
        return self.accepted_code.get(current, current)

    def scored_with(self, run: RunPlan) -> list[str]:
        """Hashes of how a run is scored, whatever its weights."""
        return sorted({self._scored_with(scoring, run.data) for scoring in run.scorings})

    def _scored_with(self, scoring: Scoring, data: dict[str, str]) -> str:
        code = self.hashed_code(f"protocol {scoring.evaluation.protocol}")
        return digest(vars(scoring.evaluation), data[scoring.set], code)

    def _plan(self, row: Row, name: str, seeds: Iterable[int], search: Search | None) -> list[RunPlan]:
        settings, setup = row.settings, row.settings.setup
        shape, splits = self.capacity.shape(settings.resources), self.splits(settings)
        faces = splits.train
        try:
            if problem := self.capacity.shortfall(shape):
                raise InputError(f"{problem}.")
            schedule.check(setup, faces, shape.workers)
            influences = schedule.method_influence(setup)
            scorings = self._scorings(settings, len(influences), search)
        except InputError as error:
            raise InputError(f'{row.where}: in the row "{row.name}", {error}') from error

        parts = [LOOP, f"model {settings.model.name}", f"loss {settings.loss.name}"]
        method = f"method {settings.method.name}"
        protocols = sorted({f"protocol {scoring.evaluation.protocol}" for scoring in scorings})
        code = {part: fingerprint(part) for part in [*parts, method, *protocols]}
        data = {
            name: set_fingerprint(splits, name) for name in {"train", *(scoring.set for scoring in scorings)}
        }

        common = digest(
            self._trained_with(settings, shape), faces.fingerprint, [self.hashed_code(part) for part in parts]
        )
        attributes = faces.attribute_fingerprint if schedule.uses_attributes(setup) else None
        acts = [
            None if value is None else digest(value, self.hashed_code(method), attributes)
            for value in influences
        ]
        scored_with = {scoring: self._scored_with(scoring, data) for scoring in scorings}
        forks = {epoch for epoch in schedule.fork_epochs(setup) if 0 < epoch < len(acts)}

        def plan(seed: int) -> RunPlan:
            keys = [digest(common, seed)]
            for act in acts:
                keys.append(digest(keys[-1], act))
            scores = {scoring: digest(keys[scoring.epoch], how) for scoring, how in scored_with.items()}
            return RunPlan(name, seed, settings, shape, keys, forks, scores, code, data)

        return [plan(seed) for seed in seeds]

    def _scorings(self, settings: RunSettings, epochs: int, search: Search | None) -> list[Scoring]:
        splits = self.splits(settings)
        if search is None:
            return final_scorings(self.study, settings, splits, epochs)
        first = min(epochs, max(1, schedule.first_fully_active(settings.setup))) if search.prunes else epochs
        return checked(validation_scorings(search.metrics(), settings, range(first, epochs + 1)), splits)

    @staticmethod
    def _trained_with(settings: RunSettings, shape: Shape) -> list[Any]:
        train = {key: value for key, value in effective(settings.train).items() if key not in NOT_HASHED}
        train["precision"] = settings.train.effective_precision(shape.device_type)
        return [effective(settings.model), effective(settings.loss), train, shape.workers]
