"""report.html: one page that needs no other file and no network."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jinja2

from orchestrator.report.audit.rows import is_audit
from orchestrator.report.audit.sentence import who_is_wronged
from orchestrator.report.audit.sheets import error_sheets
from orchestrator.report.columns import goal_columns
from orchestrator.report.comparison import difference_sheets, differences_method, finding, identity_sheet
from orchestrator.report.figures.picture import Picture
from orchestrator.report.results import Results, measured
from orchestrator.report.sheet import MISSING, Cell, Heading, Sheet, number
from orchestrator.report.table import StudyTable
from orchestrator.store.objects import Objects
from orchestrator.store.records import SearchRecord

MOST_TRACED_ROWS = 200


def page(
    results: Results, table: StudyTable, origins: dict[str, Any], pictures: list[Picture], folder: Objects
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("orchestrator.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    sections = defaultdict(list)
    for picture in pictures:
        png = (picture.drawn and folder.get(picture.files[-1])) or b""
        sections[picture.section].append((picture, base64.b64encode(png).decode()))
    runs = defaultdict(list)
    for run in origins["runs"]:
        runs[run["row"]].append(run)
    traced = results.study.rows[:MOST_TRACED_ROWS]
    return environment.get_template("page.html").render(
        study=results.study,
        generated=any(data.generated for data in results.study.data),
        findings=_findings(results, table),
        errors=error_sheets(results),
        finished=results.finished,
        unfinished=(results.status["status"] != "done").sum(),
        accepted=results.accepted,
        table=table,
        differences=difference_sheets(results, table.columns),
        differences_method=differences_method(results),
        identities=None
        if is_audit(results) and not results.layout.columns
        else identity_sheet(results, table.columns),
        searches=[_trials(results, search) for search in results.study.searches],
        pictures=sections,
        anchors={row.name: f"row-{index}" for index, row in enumerate(traced, 1)},
        traced=[(row, list(_dotted(row.settings)), runs[row.name]) for row in traced],
        environments=origins["environments"],
    )


def _findings(results: Results, table: StudyTable) -> list[str]:
    if results.layout.of != "scores":
        return []
    wronged = who_is_wronged(results)
    says_more = not wronged or len(results.rows) > 1 or not is_audit(results)
    return [*wronged, *[finding(results, table.columns)] * says_more]


def _dotted(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value


def _trials(results: Results, search: SearchRecord) -> Sheet:
    goals = goal_columns(results, search)
    lines = []
    for trial in search.trials:
        values = measured(search, trial)
        point = [trial.point.get(key, MISSING) for key in search.space]
        on_front = trial.number in search.front
        texts = [
            *(f"{value:.4g}" if isinstance(value, float) else str(value) for value in point),
            *(number(values.get((goal.metric, goal.group)), goal.scale) for goal in goals),
            "chosen" if trial.number == search.winner else "front" if on_front else trial.state,
        ]
        lines.append((str(trial.number), [Cell(text) for text in texts]))
    headings = [
        *(Heading("Settings", key) for key in search.space),
        *(Heading("Validation", goal.name) for goal in goals),
        Heading("", "Outcome"),
    ]
    errors = [f"Trial {trial.number} failed: {trial.error}." for trial in search.trials if trial.error]
    return Sheet(f"Trials of {search.variant}", headings, lines, errors, corner="Trial")
