"""Where each number came from: the content of study.json."""

from typing import Any

import polars as pl

from orchestrator.report.comparison import differences_method
from orchestrator.report.results import Results
from orchestrator.store.records import Provenance, ScoreLink


def provenance(results: Results, notes: list[str]) -> dict[str, Any]:
    """The study as planned, with each run's origin. Runs name their environment, since most share one."""
    environments: dict[tuple[object, ...], dict[str, Any]] = {}

    def origin(source: Provenance) -> dict[str, Any]:
        key = (
            source.device,
            source.threads,
            source.workers,
            source.precision,
            source.plugins,
            *source.versions.items(),
            *source.code.items(),
        )
        if key not in environments:
            environments[key] = {
                "id": len(environments) + 1,
                **source.model_dump(exclude={"finished", "accepted"}),
            }
        return {"finished": source.finished, "environment": environments[key]["id"]}

    def scored(link: ScoreLink) -> dict[str, Any]:
        entry = {key: getattr(link, key) for key in ("key", "split", "protocol", "rate", "epoch")}
        if record := results.records.get(link.key):
            metrics = dict.fromkeys(link.prefix + score.metric + link.suffix for score in record.scores)
            entry |= {"metrics": list(metrics), **origin(record.provenance)}
        return entry

    runs = [
        {
            "row": run.row,
            "seed": run.seed,
            "status": status,
            "reason": each.failure.summary if each.failure else "",
            "state": run.state,
            "weights": results.weights[run.state],
            "accepted_code": results.accepted_for(run),
            "epochs": run.epochs,
            "trained": origin(results.states[run.state].provenance) if run.state in results.states else None,
            "scores": [scored(link) for link in run.scores],
        }
        for each, status in zip(results.statuses, results.status["status"], strict=True)
        for run in [each.run]
    ]
    noted = results.scores.filter(pl.col("note") != "").select("split", "metric", "group", "note")
    internal: Any = {"unfinished": True, "trials": {"__all__": {"trail", "reached"}}}
    return {
        **results.study.model_dump(
            exclude={"runs": True, "options": True, "searches": {"__all__": internal}}
        ),
        "accepted_code": [
            {
                "component": component,
                "trained_with": was,
                "current": results.study.code.get(component),
                "rows": rows,
            }
            for (component, was), rows in results.accepted.items()
        ],
        "notes": notes,
        "statistics": differences_method(results),
        "score_notes": noted.unique(maintain_order=True).to_dicts(),
        "environments": list(environments.values()),
        "runs": runs,
    }
