"""Small stores with known scores."""

import csv
import io
from pathlib import Path

from rich.console import Console

from benchmarks.report import PROVENANCE, group_scores, planned_study
from orchestrator.cli.app import execute
from orchestrator.layout import Figure, Table
from orchestrator.report.outputs import write_outputs
from orchestrator.report.results import Results
from orchestrator.report.terminal import terminal_table
from orchestrator.store.records import ScoreRecord, SearchRecord, StateRecord
from orchestrator.store.versions import write_study

NASTY = "=1+1 <b>&_%"
HISTORY = [
    {"epoch": epoch, "seconds": 1.0, "lr": 0.1, "loss": 9.0 - epoch, "epsilon": [[epoch, 0.1]]}
    for epoch in range(3)
]

# Avg is 70, 72, 74 for Base, and higher by 3, 4, 5 for Better. Std is 10 for Base.
KNOWN = {
    "Base": [{"A": 0.60, "B": 0.80}, {"A": 0.62, "B": 0.82}, {"A": 0.64, "B": 0.84}],
    "Better": [{"A": 0.65, "B": 0.81}, {"A": 0.65, "B": 0.87}, {"A": 0.69, "B": 0.89}],
}


def put_study(store, values=KNOWN, table=None, figures=(), metric="tar", **fields):
    """Store the study `s`. `values` has, for each row, each seed's scores: by group, as a list, or None."""
    study = planned_study(
        "s",
        list(values),
        range(max(map(len, values.values()), default=1)),
        table=Table.model_validate(table or {}).model_dump(mode="json"),
        figures=[Figure.model_validate(figure).model_dump(mode="json") for figure in figures],
        **fields,
    )
    for run in study.runs:
        if (scores := values[run.row][run.seed]) is not None:
            scores = group_scores(metric, scores) if isinstance(scores, dict) else scores
            store.write(f"scores/{run.scores[0].key}", ScoreRecord(scores=scores, provenance=PROVENANCE))
            store.write(f"states/{run.state}", StateRecord(history=HISTORY, provenance=PROVENANCE))
    write_study(store, study)
    return study


def search(**fields):
    def trial(number, state, values, **more):
        point = {"method.weight": 0.01 * (number + 1), "method.subsets": 2 + number % 3}
        line = {"number": number, "point": point, "state": state, "values": values, "states": [], "curve": {}}
        return line | {"constraints": values and values[:1]} | more

    return SearchRecord.model_validate(
        {
            "variant": "Better",
            "space": {"method.weight": {"low": 0.01, "high": 0.5}, "method.subsets": {"choices": [2, 3, 4]}},
            "objectives": [
                {"metric": "tar", "group": "Avg", "direction": "maximize"},
                {"metric": "tar", "group": "Std", "direction": "minimize"},
            ],
            "constraints": [{"metric": "tar", "group": "Avg", "at_least": 0.7, "at_most": None}],
            "budget": 6,
            "trials": [
                trial(0, "complete", [0.68, 0.07]),
                trial(1, "complete", [0.71, 0.11]),
                trial(2, "pruned", None, curve={8: 0.61}),
                trial(3, "complete", [0.73, 0.09]),
                trial(4, "failed", None, error="The loss is not finite."),
                trial(5, "complete", [0.75, 0.12]),
            ],
            "front": [0, 3, 5],
            "winner": 3,
            "importance": {"method.weight": 0.8, "method.subsets": 0.2},
            "context": "",
        }
        | fields
    )


def outputs(store):
    """The folder of the study `s`."""
    return Path(str(store), "s")


def write_report(store):
    write_outputs(Results(store, "s"))


def export_file(store, format):
    assert execute(["export", str(outputs(store)), "--format", format]) == 0
    return outputs(store) / f"table.{format}"


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def printed(store, width=80):
    console = Console(width=width, file=io.StringIO())
    console.print(terminal_table(Results(store, "s")))
    return console.file.getvalue()
