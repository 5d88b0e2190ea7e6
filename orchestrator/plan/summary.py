"""A plan in numbers."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from orchestrator.plan.study import StudyPlan


def summarise_plan(plan: StudyPlan, probe: bool) -> dict[str, Any]:
    """An epoch that several rows share counts for the first of them. Trials count as if none were pruned."""
    backlog = plan.backlog()
    to_train = backlog.states_to_train()
    by_row = Counter(run.name for run, _ in to_train.values())
    search_requested, search_left = plan.search_epochs()
    unchosen = sum(search.family.name not in plan.rows for search in plan.searches)
    summary = {
        "study": plan.study.name,
        "runs": len(plan.runs) + unchosen * len(plan.study.seeds),
        "runs_done": len(plan.runs) - len(backlog),
        "epochs_requested": sum(run.epochs for run in plan.runs) + search_requested,
        "epochs_to_train": len(to_train) + search_left,
        "rows": [
            {
                "row": row.name,
                "runs": len(runs),
                "done": sum(run not in backlog for run in runs),
                "epochs_to_train": by_row[row.name],
            }
            for row, runs in plan.ordered_rows()
        ],
        "searches": [
            {
                "name": search.family.name,
                "trials": search.record.budget,
                "trials_done": len(search.record.trials),
            }
            for search in plan.searches
        ],
        "notes": plan.notes,
    }
    if probe:
        from orchestrator.plan.cost import estimate

        summary["cost"] = asdict(estimate(plan, backlog))
    return summary
