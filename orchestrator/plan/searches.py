"""What a search is after, and which of its earlier trials still count."""

from dataclasses import dataclass
from typing import Any

from fairtrain.errors import InputError, suggest
from fairtrain.scores import ALL, AVG, METRICS, STD, WORST, MetricName
from orchestrator.plan.hashing import digest
from orchestrator.plan.runs import Planner, RunPlan
from orchestrator.spec.rows import Family, Row
from orchestrator.spec.search import Range, Search, Target
from orchestrator.store.records import Constraint, Objective, SearchRecord, TrialRecord


@dataclass
class SearchPlan:
    family: Family
    search: Search
    record: SearchRecord
    samples: list[list[RunPlan]]
    """Trials at the extremes of the space, which stand for those not yet proposed."""

    @property
    def trials_left(self) -> int:
        return self.record.budget - len(self.record.trials)

    def winning_row(self) -> Row | None:
        return next(
            (
                self.family.row(trial.point)
                for trial in self.record.trials
                if trial.number == self.record.winner
            ),
            None,
        )

    def trial_runs(self, planner: Planner, number: int, point: dict[str, Any]) -> list[RunPlan]:
        return planner.trial(self.family.row(point), f"{self.family.name} / trial {number}", self.search)


def plan_search(
    planner: Planner, family: Family, earlier: SearchRecord | None
) -> tuple[SearchPlan, list[str]]:
    """The search with its earlier trials, and sentences on what has changed since they ran."""
    search = family.search
    assert search is not None
    rows = list(family.extremes())
    samples = [planner.trial(row, row.name, search) for row in rows]
    for row, runs in zip(rows, samples, strict=True):
        planner.runs(row)  # whatever wins must be possible to test
        if planner.scored_with(runs[0]) != planner.scored_with(samples[0][0]):
            axis = next(
                axis for axis in family.axes if row.point.get(axis.name) != rows[0].point.get(axis.name)
            )
            raise axis.mistake(f"{axis.name} cannot be searched: it changes how trials are scored.")
    validation = planner.splits(rows[0].settings).named("validation")
    groups = list(validation.attribute(validation.group).names) if validation.group else []
    if not groups and validation.pairs and validation.pairs.group:
        groups = list(validation.pairs.group.names)

    def group(target: Target) -> str:
        usual = METRICS[MetricName.parse(target.metric).metric].summary_group
        choices = [AVG, STD, WORST, ALL, *groups] if groups and usual == AVG else [ALL]
        if target.group not in (None, *choices):
            raise InputError(
                f'{family.where}: {target.metric} has no group "{target.group}" on the validation set. '
                f"{suggest(target.group, choices)}"
            )
        return target.group or choices[0]

    record = SearchRecord(
        variant=family.name,
        space={axis.name: _described(axis.value) for axis in family.axes},
        objectives=[
            Objective(metric=each.metric, group=group(each), direction=each.better())
            for each in search.objective
        ],
        constraints=[Constraint(**each.model_dump() | {"group": group(each)}) for each in search.constraints],
        budget=search.trials,
        trials=[],
        front=[],
        winner=None,
        importance={},
        context="",
    )
    targets = [
        [(each.metric, each.group) for each in part] for part in (record.objectives, record.constraints)
    ]
    record.context = digest(
        search.sampler,
        search.sampler_seed,
        targets,
        search.prunes and record.objectives[0].direction,
        planner.scored_with(samples[0][0]),
    )
    plan = SearchPlan(family, search, record, samples)
    return plan, _resume(plan, planner, earlier) if earlier else []


def _described(values: Range | tuple[Any, ...]) -> dict[str, Any]:
    if not isinstance(values, Range):
        return {"choices": list(values)}
    return values.model_dump() | {"integer": values.integer}


def _resume(plan: SearchPlan, planner: Planner, earlier: SearchRecord) -> list[str]:
    record, name = plan.record, plan.family.name

    def still_holds(trial: TrialRecord) -> bool:
        if trial.point.keys() != record.space.keys():
            return False
        if not all(_inside(trial.point[key], values) for key, values in record.space.items()):
            return False
        return not trial.states or trial.states == [
            run.keys[-1] for run in plan.trial_runs(planner, 0, trial.point)
        ]

    record.unfinished = earlier.unfinished
    finished = [trial for trial in earlier.trials if not trial.retry]
    record.trials = [trial for trial in finished if earlier.context == record.context and still_holds(trial)]
    changes = [
        f"{key} was {_text(earlier.space.get(key))} and is now {_text(record.space.get(key))}"
        for key in sorted(earlier.space.keys() | record.space.keys())
        if earlier.space.get(key) != record.space.get(key)
    ]
    if changes or len(record.trials) < len(finished):
        record.trials = [
            trial.model_copy(update={"number": number}) for number, trial in enumerate(record.trials)
        ]
    # A smaller budget does not throw finished trials away.
    record.budget = max([record.budget, *(trial.number + 1 for trial in record.trials)])
    if not changes and len(record.trials) == len(finished):
        same = (earlier.objectives, earlier.constraints) == (record.objectives, record.constraints)
        if same and not plan.trials_left:
            record.front, record.winner, record.importance = earlier.front, earlier.winner, earlier.importance
        return []
    cause = "; ".join(changes) or "its objective, sampler, settings, data or code are different"
    return [
        f'The search "{name}" has changed: {cause}. '
        f"It goes on from {len(record.trials)} of its {len(finished)} finished trials."
    ]


def _inside(value: Any, values: dict[str, Any]) -> bool:
    if "choices" in values:
        return value in values["choices"]
    return (
        isinstance(value, int if values["integer"] else int | float)
        and values["low"] <= value <= values["high"]
    )


def _text(values: dict[str, Any] | None) -> str:
    if values is None:
        return "not searched"
    return (
        str(values["choices"])
        if "choices" in values
        else f"{values['low']} to {values['high']}{' (log)' * values['log']}"
    )
