"""The validation scores of each epoch, and notes on which epoch a row reports."""

from typing import TYPE_CHECKING, Any

from orchestrator.messages import with_validation_scores
from orchestrator.store.records import RunRecord

if TYPE_CHECKING:
    from orchestrator.report.results import Results


def with_validation(history: list[dict[str, Any]], run: RunRecord) -> list[dict[str, Any]]:
    return [with_validation_scores(entry, run.monitor) for entry in history]


def best_epoch_notes(results: "Results") -> list[str]:
    epochs: dict[str, list[str]] = {}
    for run in results.study.runs:
        if run.best and (history := results.history(run)):
            epochs.setdefault(run.row, []).append(str(history[-1].get("reported_epoch", run.epochs)))
    picked_by = {run.row: run.best for run in results.study.runs}
    untrained = dict.fromkeys(run.row for run in results.study.runs if run.seeded and not run.epochs)
    return [
        f"{row} is not trained, and has no model.weights: its last layers are random." for row in untrained
    ] + [
        f"{row} reports the epoch with the best validation {picked_by[row]}. By seed: {', '.join(each)}."
        for row, each in epochs.items()
    ]
