"""Rows and trials as runs: their keys, and how each is scored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fairtrain.data.splits import Splits, open_splits
from fairtrain.errors import InputError
from fairtrain.models.finished import EMBEDDINGS, embedding_files, is_untrained
from fairtrain.registry import MODELS
from fairtrain.training import schedule
from orchestrator.plan.capacity import Scaling
from orchestrator.plan.code import Code
from orchestrator.plan.finished import plan_finished
from orchestrator.plan.hashing import digest
from orchestrator.plan.inputs import Files, Inputs
from orchestrator.plan.keys import Chain, RowKeys
from orchestrator.plan.monitors import Monitor, plan_monitor
from orchestrator.plan.pretrained import Pretrained
from orchestrator.plan.scorings import Scoring, final_scorings, trial_scorings
from orchestrator.spec.rows import Row
from orchestrator.spec.search import Search
from orchestrator.spec.settings import RunSettings
from orchestrator.spec.study import Study
from orchestrator.store import Store
from orchestrator.store.records import Acceptance, RunRecord, ScoreLink


@dataclass(frozen=True, eq=False)
class RunPlan:
    name: str
    seed: int
    settings: RunSettings
    scaling: Scaling
    keys: Sequence[str]
    """The state after 0, 1, ... epochs."""
    forks: frozenset[int]
    """The epochs after which a related run would branch off, so that their checkpoints are kept."""
    scorings: Mapping[Scoring, str]
    """The key of each score record."""
    code: Mapping[str, str]
    data: Mapping[str, str]
    """The fingerprint of each set that it reads."""
    files: Files
    accepted: Mapping[int, Mapping[str, str]]
    """The epochs whose states earlier code has stored, with the fingerprints that differ from today's."""
    monitor: Monitor | None = None
    pretrained: Pretrained | None = None

    @property
    def epochs(self) -> int:
        return len(self.keys) - 1

    @property
    def label(self) -> str:
        return f"{self.name} / seed {self.seed}"

    @cached_property
    def stops(self) -> dict[int, dict[Scoring, str]]:
        """Its scorings by epoch, in order."""
        epochs = sorted({self.epochs, *(scoring.epoch for scoring in self.scorings)})
        return {epoch: {s: key for s, key in self.scorings.items() if s.epoch == epoch} for epoch in epochs}

    def until(self, epoch: int) -> "RunPlan":
        """The run as far as an epoch, and scored there alone."""
        return replace(self, keys=self.keys[: epoch + 1], scorings=self.stops[epoch])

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
        return RunRecord(
            row=self.name,
            seed=self.seed,
            state=self.keys[-1],
            epochs=self.epochs,
            forks=[self.keys[epoch] for epoch in sorted(self.forks) if epoch < self.epochs],
            scores=links,
            trail=list(self.keys[1:]),
            initial=self.keys[0],
            seeded=not self.settings.finished or is_untrained(self.settings.model),
            monitor=self.monitor.stamp if self.monitor else "",
            best=" ".join(self.monitor.best or ()) if self.monitor else "",
            accepted={
                part: was for epoch in self.stops for part, was in self.accepted.get(epoch, {}).items()
            },
        )


def set_fingerprint(splits: Splits, name: str) -> str:
    faces = splits.named(name)
    return digest(faces.fingerprint, faces.attribute_fingerprint)


class Planner:
    """Turns a study's rows and trials into runs. It remembers what it has read, and changes nothing."""

    def __init__(self, study: Study, store: Store, code: Code, accepted: Sequence[Acceptance]) -> None:
        self.study, self.index, self.code, self.accepted = study, store.index, code, accepted
        self.selects = study.selects
        self._inputs = Inputs(store, code)
        self._splits: dict[str, Splits] = {}

    def splits(self, settings: RunSettings) -> Splits:
        key = settings.data.model_dump_json()
        if key not in self._splits:
            self._splits[key] = open_splits(settings.data, self.selects)
        return self._splits[key]

    def runs(self, row: Row) -> list[RunPlan]:
        """The row with each of the study's seeds. A finished model has one run, since no seed changes it."""
        return self._plan(row, row.name, self.study.seeds, None)

    def trial(self, row: Row, name: str, search: Search) -> list[RunPlan]:
        """The row as a trial, with each of the search's seeds."""
        return self._plan(row, name, self.trial_seeds(search), search)

    def trial_seeds(self, search: Search) -> Sequence[int]:
        return search.seeds or self.study.seeds[:1]

    def chains(self, row: Row) -> list[Chain]:
        """Today's chain of keys, and then those of accepted code."""
        return self._keys(row).chains(self.accepted)

    def scored_with(self, scoring: Scoring, data: Mapping[str, str]) -> str:
        """A hash of how a state is scored. Accepted code never counts here, since scoring again is cheap."""
        code = self.code[f"protocol {scoring.evaluation.protocol}"].hash
        return digest(vars(scoring.evaluation), *(data[name] for name in scoring.sets), code)

    def _keys(self, row: Row) -> RowKeys:
        splits = self.splits(row.settings)

        def how(scoring: Scoring) -> str:
            return self.scored_with(scoring, {name: set_fingerprint(splits, name) for name in scoring.sets})

        monitor = plan_monitor(row.settings, splits, how)
        return RowKeys(row.settings, splits.train, self.code, self._inputs, monitor)

    def _plan(self, row: Row, name: str, seeds: Iterable[int], search: Search | None) -> list[RunPlan]:
        try:
            if row.settings.finished:
                return self._finished(row.settings, name, list(seeds))
            return self._trained(row, name, seeds, search)
        except InputError as error:
            raise InputError(f'{row.where}: in the row "{row.name}", {error}') from error

    def _sets(self, settings: RunSettings, scorings: Iterable[Scoring]) -> dict[str, str]:
        """The fingerprint of each set that a run reads."""
        splits, scored = self.splits(settings), {name for scoring in scorings for name in scoring.sets}
        names = sorted(scored if settings.finished else scored | {"train"})
        for faces in map(splits.named, names if settings.model.name != EMBEDDINGS else ()):
            if not faces.images.readable:
                raise InputError(
                    f'{faces.source} has no column "path", so it has no images. Labels alone can only be '
                    "scored with model.embeddings."
                )
        return {name: set_fingerprint(splits, name) for name in names}

    def _protocols(self, scorings: Iterable[Scoring]) -> dict[str, str]:
        parts = sorted({f"protocol {scoring.evaluation.protocol}" for scoring in scorings})
        return {part: self.code[part].hash for part in parts}

    def _finished(self, settings: RunSettings, name: str, seeds: list[int]) -> list[RunPlan]:
        splits, resources = self.splits(settings), settings.resources
        scorings = [each for each in final_scorings(self.study, settings, splits, 0) if each.set != "train"]
        if settings.model.name == EMBEDDINGS:
            given = embedding_files(settings.model, splits)
            scorings = [
                each for each in scorings if each.set != "validation" or splits.origins()[each.set] in given
            ]
        data = self._sets(settings, scorings)
        model = plan_finished(settings.model, splits, data, self.code, self._inputs)
        keys = {seeds[0]: model.key}
        if is_untrained(settings.model):
            keys = {seed: digest(model.key, seed) for seed in seeds}
        return [
            RunPlan(
                name,
                seed,
                replace(settings, model=model.settings),
                Scaling(1, resources.cpus, resources.gpus, resources.accelerator),
                [key],
                frozenset(),
                {scoring: digest(key, self.scored_with(scoring, data)) for scoring in scorings},
                model.code | self._protocols(scorings),
                data,
                model.files,
                {},
                pretrained=model.pretrained,
            )
            for seed, key in keys.items()
        ]

    def _trained(self, row: Row, name: str, seeds: Iterable[int], search: Search | None) -> list[RunPlan]:
        settings, resources, splits = row.settings, row.settings.resources, self.splits(row.settings)
        schedule.check(settings.setup, splits.train, resources.workers)
        MODELS[settings.model.name].check(settings.model)
        row_keys = self._keys(row)
        epochs = len(row_keys.influences)
        scorings = (
            trial_scorings(search, settings, splits, epochs)
            if search
            else final_scorings(self.study, settings, splits, epochs)
        )
        today, *earlier = row_keys.chains(self.accepted)
        measured = [*scorings, *(row_keys.monitor.scorings if row_keys.monitor else ())]
        code, data = {**today.code, **self._protocols(measured)}, self._sets(settings, measured)
        scored_with = {scoring: self.scored_with(scoring, data) for scoring in scorings}
        first_acting = next((epoch for epoch, acting in enumerate(today.epochs) if acting), 0)
        forks = frozenset(schedule.fork_epochs(settings.setup) | {first_acting}) - {0, epochs}
        scaling = Scaling(resources.workers, resources.cpus, resources.gpus, resources.accelerator)

        def serves(key: str, epoch: int) -> bool:
            """Whether a state can be used as it is. Today's code must not train under an earlier key."""
            scores = [digest(key, how) for scoring, how in scored_with.items() if scoring.epoch == epoch]
            scored = (scores or epoch == epochs) and self.index.weights(key, scores)[0].complete
            return bool(scored or self.index.checkpoint(key))

        def plan(seed: int) -> RunPlan:
            keys, accepted = today.keys(seed), {}
            for chain in earlier:
                edited = {part: was for part, was in chain.code.items() if was != today.code[part]}
                taken = False
                for epoch, key in reversed(list(enumerate(chain.keys(seed)))):
                    if key == keys[epoch] or self.index.has(keys[epoch]) or not serves(key, epoch):
                        continue
                    if taken or epoch in (0, epochs) or self.index.checkpoint(key):
                        keys[epoch], accepted[epoch], taken = key, edited, True
            scores = {scoring: digest(keys[scoring.epoch], how) for scoring, how in scored_with.items()}
            return RunPlan(
                name,
                seed,
                settings,
                scaling,
                keys,
                forks,
                scores,
                code,
                data,
                row_keys.files,
                accepted,
                row_keys.monitor,
                row_keys.pretrained,
            )

        return [plan(seed) for seed in seeds]
