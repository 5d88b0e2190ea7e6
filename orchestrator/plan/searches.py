"""What a search is after, which trials it has already, and which of them wins."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fairtrain.errors import InputError, suggest
from fairtrain.evaluation.protocols import group_names
from fairtrain.scores import ALL, AVG, METRICS, STD, WORST, MetricName, group_label
from orchestrator.plan.hashing import digest
from orchestrator.plan.runs import Planner, RunPlan
from orchestrator.spec.rows import Family, Row
from orchestrator.spec.search import Range, Search, Target
from orchestrator.store import Store
from orchestrator.store.records import Constraint, Objective, SearchRecord, StudyRecord, TrialRecord
from orchestrator.store.versions import read_trials, sound_versions


@dataclass(frozen=True)
class SearchPlan:
    family: Family
    search: Search
    record: SearchRecord
    """With the trials that it has, some of which may have to be run again."""
    samples: Sequence[Sequence[RunPlan]]
    """Trials at the extremes of the space, which stand for those not yet proposed."""
    finals: Sequence[RunPlan]
    """The same points as rows, which stand for the winner."""
    inherited: bool
    """Whether its trials come from another search, and so are not yet stored as its own."""
    withdrawn: Sequence[TrialRecord]
    """Trials that are stored as its own, and no longer count."""
    note: str

    @property
    def trials_left(self) -> int:
        return self.record.budget - sum(not trial.retry for trial in self.record.trials)

    def trial_runs(self, planner: Planner, number: int, point: dict[str, Any]) -> list[RunPlan]:
        return planner.trial(self.family.row(point), f"{self.family.name} / trial {number}", self.search)

    def winning_row(self, record: SearchRecord) -> Row | None:
        return None if record.winner is None else self.family.row(record.trials[record.winner].point)


def concluded(record: SearchRecord, trials: Iterable[TrialRecord]) -> SearchRecord:
    """The search with these trials and, once it has them all, with its front and its winner."""
    record = record.model_copy(update={"trials": sorted(trials, key=lambda trial: trial.number)})
    if sum(not trial.retry for trial in record.trials) < record.budget:
        return record
    signs = [-1 if objective.direction == "maximize" else 1 for objective in record.objectives]
    ranked = sorted(
        ([sign * value for sign, value in zip(signs, trial.values, strict=True)], trial.number)
        for trial in record.trials
        if trial.values and all(map(_is_met, record.constraints, trial.constraints or []))
    )
    front: list[tuple[list[float], int]] = []
    for costs, number in ranked:  # only a trial that sorts earlier can dominate
        if not any(other != costs and all(map(float.__le__, other, costs)) for other, _ in front):
            front.append((costs, number))
    winner = min(((costs[0], number) for costs, number in front), default=(0, None))[1]
    return record.model_copy(update={"front": sorted(number for _, number in front), "winner": winner})


def _is_met(bounds: Constraint, value: float) -> bool:
    return (bounds.at_least is None or value >= bounds.at_least) and (
        bounds.at_most is None or value <= bounds.at_most
    )


def plan_search(planner: Planner, store: Store, family: Family, accepted: StudyRecord | None) -> SearchPlan:
    """`accepted` is the version whose code the user is accepting now."""
    search = family.search
    assert search is not None
    rows = list(family.extremes())
    if any(row.settings.finished for row in rows):
        raise InputError(
            f'{family.where}: "{family.name}" trains nothing, so it has nothing to search. To compare '
            "finished models or their settings, use variants or a grid."
        )
    samples = [planner.trial(row, row.name, search) for row in rows]
    finals = [planner.runs(row)[0] for row in rows]  # whatever wins must be possible to test
    scored_with = [
        sorted({planner.scored_with(each, run.data) for each in run.scorings}) for run, *_ in samples
    ]
    for row, own in zip(rows, scored_with, strict=True):
        if own != scored_with[0]:
            axis = next(
                axis for axis in family.axes if row.point.get(axis.name) != rows[0].point.get(axis.name)
            )
            raise axis.mistake(f"{axis.name} cannot be searched: it changes how trials are scored.")

    record = _record(planner, family, search, rows[0])
    goals = _goals(record), search.prunes and record.objectives[0].direction
    record.context = digest(search.sampler, search.sampler_seed, goals, scored_with[0])
    trained = [planner.chains(row)[0].keys(seed)[-1] for row in rows for seed in planner.trial_seeds(search)]
    record.id = digest(record.context, record.space, trained)

    stored = read_trials(store, record.id, record.budget)
    # Trials of accepted code go if the acceptance is taken back, and so do those proposed from them.
    kept = list(itertools.takewhile(lambda trial: _has_keys(planner, family, trial), stored))
    trials, note = (kept, "") if kept else _inherit(planner, store, family, record, accepted)
    ended = [trial for trial in trials if trial.state != "running"]
    return SearchPlan(
        family, search, concluded(record, ended), samples, finals, not kept, stored[len(kept) :], note
    )


def _record(planner: Planner, family: Family, search: Search, row: Row) -> SearchRecord:
    validation = planner.splits(row.settings).named("validation")

    def group(target: Target) -> str:
        metric = METRICS[MetricName.parse(target.metric).metric]
        groups = [group_label(name) for name in group_names(metric.protocol, validation)]
        choices = [AVG, STD, WORST, ALL, *groups] if groups and metric.summary_group == AVG else [ALL]
        choices += groups if metric.is_count else []
        if target.group not in (None, *choices):
            raise InputError(
                f'{family.where}: {target.metric} has no group "{target.group}" on the validation set. '
                f"{suggest(target.group, choices)}"
            )
        return target.group or choices[0]

    return SearchRecord(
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
        sampler=search.sampler,
        sampler_seed=search.sampler_seed,
        batch=search.batch,
    )


def _goals(record: SearchRecord) -> list[list[tuple[str, str]]]:
    return [[(each.metric, each.group) for each in part] for part in (record.objectives, record.constraints)]


def _described(values: Range | tuple[Any, ...]) -> dict[str, Any]:
    if not isinstance(values, Range):
        return {"choices": list(values)}
    return values.model_dump() | {"integer": values.integer}


def _inherit(
    planner: Planner, store: Store, family: Family, record: SearchRecord, accepted: StudyRecord | None
) -> tuple[list[TrialRecord], str]:
    """The trials that still hold of the latest earlier search that has any, and a sentence about that."""

    def holds(trial: TrialRecord) -> bool:
        if trial.point.keys() != record.space.keys():
            return False
        inside = all(_inside(trial.point[key], values) for key, values in record.space.items())
        return inside and _has_keys(planner, family, trial)

    note = ""
    for version in sound_versions(store, planner.study.name):
        earlier = next((search for search in version.searches if search.variant == record.variant), None)
        if not earlier or not (ended := [trial for trial in earlier.trials if not trial.retry]):
            continue
        # The scoring code may have been mended since, so the trials that could win are scored again.
        rescore = earlier.context != record.context
        is_accepted = accepted is not None and accepted.version == version.version
        fits = not rescore or (is_accepted and _goals(earlier) == _goals(record))
        kept = [trial for trial in ended if fits and holds(trial)][: record.budget]
        changes = [
            f"{key} was {_text(earlier.space.get(key))} and is now {_text(record.space.get(key))}"
            for key in sorted(earlier.space.keys() | record.space.keys())
            if earlier.space.get(key) != record.space.get(key)
        ]
        if kept or not note:
            cause = "; ".join(changes) or "its objective, sampler, settings, data or code are different"
            note = (
                f'The search "{family.name}" has changed: {cause}. '
                f"It goes on from {len(kept)} of its {len(ended)} finished trials."
            )
        if kept:
            renumber = len(kept) < min(len(ended), record.budget)
            return [
                trial.model_copy(
                    update={
                        "number": number if renumber else trial.number,
                        "retry": rescore and trial.state == "complete",
                    }
                )
                for number, trial in enumerate(kept)
                if renumber or trial.number < record.budget
            ], note
    return [], note


def _has_keys(planner: Planner, family: Family, trial: TrialRecord) -> bool:
    """Whether the trial's point still leads to its states, with today's code or with accepted code."""
    if not trial.states:
        return True
    assert family.search is not None
    seeds, chains = planner.trial_seeds(family.search), planner.chains(family.row(trial.point))
    keys = [[chain.keys(seed) for chain in chains] for seed in seeds]
    return (
        len(trial.states) == len(seeds)
        and all(state in [each[-1] for each in own] for state, own in zip(trial.states, keys, strict=True))
        and {key for own in keys for each in own for key in each}.issuperset(trial.reached)
    )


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
