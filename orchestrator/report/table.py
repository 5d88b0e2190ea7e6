"""The study's table: as numbers for programs, and as sheets for readers."""

from dataclasses import dataclass

import polars as pl

from fairtrain.scores import METRICS
from orchestrator.layout import Published
from orchestrator.report.columns import Column, table_columns
from orchestrator.report.notes import data_notes, table_notes
from orchestrator.report.results import Results
from orchestrator.report.sheet import MISSING, Cell, Heading, Sheet, number


@dataclass(frozen=True)
class StudyTable:
    columns: list[Column]
    frame: pl.DataFrame
    """Our numbers, unrounded, in the printed units. The first column is `row`."""
    ours: Sheet
    published: Sheet | None

    @property
    def sheets(self) -> list[Sheet]:
        return [self.ours, self.published] if self.published else [self.ours]


def build_table(results: Results, tested: bool = True) -> StudyTable:
    """With `tested`, cells that differ from the first row's are marked. A draft goes without."""
    layout = results.layout
    title = layout.caption or results.study.description or results.study.name
    columns = table_columns(results) if layout.of == "scores" else []
    frame, sheet = (
        _scores(results, columns, title, tested) if layout.of == "scores" else _counts(results, title)
    )
    return StudyTable(columns, frame, sheet, _published(layout.published) if layout.published else None)


def _scores(results: Results, columns: list[Column], title: str, tested: bool) -> tuple[pl.DataFrame, Sheet]:
    summary = results.summary.filter(split="test").select("row", "metric", "group", "mean", "spread", "n")
    cells = {line[:3]: line[3:] for line in summary.iter_rows()}
    done = dict(results.status.group_by("row").agg((pl.col("status") == "done").sum()).iter_rows())
    differing = set()
    if tested:
        resolved = results.differences.filter("resolved")
        differing = set(resolved.select("row", "metric", "group").iter_rows())

    counted = not results.finished or not results.finished >= set(results.rows)
    lines = [(row, [Cell(str(done.get(row, 0)))] * counted) for row in results.rows]
    series = [pl.Series("row", results.rows, pl.String)]
    for column in columns:
        keys = [(row, column.metric, column.group) for row in results.rows]
        found = [cells.get(key, (None, None, 0)) for key in keys]
        scale, name = column.scale, column.key
        for (row, line), key, (mean, spread, n) in zip(lines, keys, found, strict=True):
            mark = ("*" if key in differing else "") + (f" (n={n})" if n not in (0, done.get(row)) else "")
            shown_spread = "" if spread is None else number(spread, scale, column.decimals)
            line.append(Cell(number(mean, scale, column.decimals), shown_spread, mark))
        means, spreads, counts = zip(*found, strict=True) if found else ((), (), ())
        series += [
            pl.Series(name, means, pl.Float64) * scale,
            pl.Series(f"{name} spread", spreads, pl.Float64) * scale,
            pl.Series(f"{name} n", counts, pl.Int64),
        ]
    headings = [Heading("", "n")] * counted + [Heading(column.heading, column.group) for column in columns]
    return pl.DataFrame(series), Sheet(title, headings, lines, table_notes(results, columns, tested))


def _counts(results: Results, title: str) -> tuple[pl.DataFrame, Sheet]:
    training = list({data.fingerprint: data for data in results.study.data if data.name == "train"}.values())
    counts = []
    for index, data in enumerate(training, 1):
        prefix = f"set {index}, " if len(training) > 1 else ""
        own = [(f"{c.attribute}: {c.value}", c.images, c.identities) for c in data.counts]
        counts += [
            (
                prefix + name,
                images,
                100 * images / data.images,
                identities,
                100 * identities / data.identities,
            )
            for name, images, identities in [*own, ("All", data.images, data.identities)]
        ]
    frame = pl.DataFrame(counts, ["row", "images", "images %", "identities", "identities %"], orient="row")
    lines = [
        (name, [Cell(f"{images:,}"), Cell(f"{share:.1f}"), Cell(f"{people:,}"), Cell(f"{people_share:.1f}")])
        for name, images, share, people, people_share in counts
    ]
    headings = [Heading(span, label) for span in ("Images", "Identities") for label in ("Count", "%")]
    notes = [*data_notes(results), "The training set. An identity takes the majority label of its images."]
    return frame, Sheet(title, headings, lines, notes, corner="Attribute")


def _published(published: Published) -> Sheet:
    corner, *names = published.rows[0]
    lines = [
        (row.get(corner, ""), [Cell(row.get(name) or MISSING) for name in names]) for row in published.rows
    ]
    notes = [f"Source: {published.source.rstrip('.')}.", "Shown as printed. This study did not measure them."]
    return Sheet("Published numbers", [_heading(name) for name in names], lines, notes, corner.title())


def _heading(name: str) -> Heading:
    if name in METRICS:
        return Heading("", METRICS[name].label)
    metric, _, rest = name.partition("_")
    span, label = (METRICS[metric].label, rest) if metric in METRICS else ("", name)
    return Heading(span, label.replace("_", " ").title())
