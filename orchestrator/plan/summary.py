"""A plan in numbers."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from orchestrator.plan.searches import SearchPlan
from orchestrator.plan.study import StudyPlan
from orchestrator.plan.version import plan_notes, version_id
from orchestrator.store import Store

if TYPE_CHECKING:
    from orchestrator.plan.cost import Cost


@dataclass(frozen=True)
class PlanSummary:
    """An epoch that several rows share counts for the first of them. Trials count as if none were pruned."""

    study: str
    version: str
    runs: int
    runs_done: int
    epochs_requested: int
    epochs_to_train: int
    rows: list[dict[str, Any]]
    searches: list[dict[str, Any]]
    notes: list[str]
    cost: "Cost | None"


def summarise(plan: StudyPlan, store: Store, cost: "Cost | None") -> PlanSummary:
    by_row: Counter[str] = Counter()
    for segment in plan.segments:
        by_row[segment.run.name] += segment.epochs
    unfinished, seeds = {segment.run for segment in plan.segments}, plan.study.seeds
    unchosen = [search for search in plan.searches if search.family.name not in plan.rows]
    return PlanSummary(
        study=plan.study.name,
        version=version_id(plan),
        runs=len(plan.runs) + len(unchosen) * len(seeds),
        runs_done=len(plan.runs) - len(unfinished),
        epochs_requested=sum(run.epochs for run in plan.runs)
        + sum(_longest(search) * len(search.samples[0]) * search.record.budget for search in plan.searches)
        + sum(_longest(search) * len(seeds) for search in unchosen),
        epochs_to_train=by_row.total()
        + sum(search_epochs(plan, search, search.record.budget - _trained(search)) for search in unchosen),
        rows=[
            {
                "row": each.row.name,
                "runs": len(each.runs),
                "done": sum(run not in unfinished for run in each.runs),
                "epochs_to_train": by_row[each.row.name],
            }
            for each in plan.rows.values()
        ],
        searches=[
            {"name": each.family.name, "trials": each.record.budget, "trials_done": _trained(each)}
            for each in plan.searches
        ],
        notes=plan_notes(plan, store),
        cost=cost,
    )


def search_epochs(plan: StudyPlan, search: SearchPlan, trials: int) -> int:
    """At most how many epochs that many more trials will train, with the winner's other seeds."""
    seeds = {run.seed for run in search.samples[0]}
    return _longest(search) * (trials * len(seeds) + len(set(plan.study.seeds) - seeds) * (trials > 0))


def _longest(search: SearchPlan) -> int:
    return max(runs[0].epochs for runs in search.samples)


def _trained(search: SearchPlan) -> int:
    """Its trials that need no more training, though some may be scored again."""
    return sum(not trial.retry or trial.state == "complete" for trial in search.record.trials)
