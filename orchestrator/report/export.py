"""The study's table in each file format."""

import io
import json
from collections.abc import Callable
from itertools import chain, count

import polars as pl

from fairtrain.errors import InputError, suggest
from fairtrain.scores import METRICS
from fairtrain.spreadsheet import as_text
from orchestrator.report.latex import latex
from orchestrator.report.markdown import markdown
from orchestrator.report.results import Results
from orchestrator.report.sheet import Sheet
from orchestrator.report.table import StudyTable, build_table


def export_table(results: Results, format: str) -> bytes:
    if format not in FORMATS:
        raise InputError(f'"{format}" is not a table format. {suggest(format, FORMATS)}')
    return FORMATS[format](build_table(results))


def _annotated(table: StudyTable) -> pl.DataFrame:
    """Flat formats have no room under the table, so each line carries the units and the notes."""
    units = {column.metric: METRICS[column.kind].unit for column in table.columns}
    in_units = "; ".join(f"{metric} in {unit}" for metric, unit in units.items() if unit)
    return table.frame.with_columns(units=pl.lit(in_units), notes=pl.lit(" ".join(table.ours.notes)))


def csv(frame: pl.DataFrame) -> bytes:
    """The frame as CSV in which a spreadsheet finds no formula. Negative numbers stay numbers."""
    texts = [series for series in frame if series.dtype == pl.String]
    guarded = [
        series.replace({text: as_text(text) for text in series.drop_nulls().unique()}) for series in texts
    ]
    return frame.with_columns(guarded).rename(as_text).write_csv().encode()


def parquet(frame: pl.DataFrame, notes: list[str]) -> bytes:
    content = io.BytesIO()
    frame.write_parquet(content, metadata={"notes": " ".join(notes)})
    return content.getvalue()


def _by_name(sheet: Sheet) -> dict[str, list[str]]:
    """A paper may list one method twice. The second is then `name (2)`."""
    lines: dict[str, list[str]] = {}
    for name, cells in sheet.lines:
        keys = chain([name], (f"{name} ({repeat})" for repeat in count(2)))
        lines[next(key for key in keys if key not in lines)] = [cell.value for cell in cells]
    return lines


def _json(table: StudyTable) -> bytes:
    published = table.published and {
        "notes": table.published.notes,
        "columns": list(map(str, table.published.headings)),
        "rows": _by_name(table.published),
    }
    content = {
        "caption": table.ours.title,
        "notes": table.ours.notes,
        "columns": [
            {name: getattr(column, name) for name in ("key", "metric", "group", "heading", "scale")}
            for column in table.columns
        ],
        "rows": table.frame.to_dicts(),
        "published": published,
    }
    return json.dumps(content, indent=2, ensure_ascii=False).encode()


def _xlsx(table: StudyTable) -> bytes:
    import xlsxwriter

    content = io.BytesIO()
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(content, options) as book:
        bold, rounded = book.add_format({"bold": True}), book.add_format({"num_format": "0.00"})

        def add(title: str, header: list[str], lines: list[tuple[object, ...]], notes: list[str]) -> None:
            sheet = book.add_worksheet(title)
            # `write` would take text such as {=A1} for an array formula, whatever the options.
            sheet.add_write_handler(str, lambda sheet, *arguments: sheet.write_string(*arguments))
            sheet.write_row(0, 0, header, bold)
            for y, line in enumerate(lines, 1):
                for x, value in enumerate(line):
                    sheet.write(y, x, value, rounded if isinstance(value, float) else None)
            sheet.autofit()
            sheet.freeze_panes(1, 1)
            sheet.write_column(len(lines) + 2, 0, notes)

        legend = dict.fromkeys(f"{column.metric}: {column.heading}" for column in table.columns)
        add("Table", table.frame.columns, table.frame.rows(), [*legend, *table.ours.notes])
        if printed := table.published:
            header = [printed.corner, *map(str, printed.headings)]
            add(
                "Published",
                header,
                [(name, *map(str, cells)) for name, cells in printed.lines],
                printed.notes,
            )
    return content.getvalue()


FORMATS: dict[str, Callable[[StudyTable], bytes]] = {
    "md": lambda table: markdown(table.sheets).encode(),
    "csv": lambda table: csv(_annotated(table)),
    "tex": lambda table: latex(table.sheets).encode(),
    "json": _json,
    "parquet": lambda table: parquet(_annotated(table), table.ours.notes),
    "xlsx": _xlsx,
}
