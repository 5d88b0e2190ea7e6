"""One look for all figures: sized for a two-column paper, and readable without colour."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orchestrator.report.comparability import conditions_by_row, scoring_of
from orchestrator.report.results import Results

MOST_ROWS = 24
PAGE_WIDTH = 6.9
INK, GREY = "#222222", "#777777"
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK)  # Okabe and Ito's
_MARKERS = "os^DvPX*<"
_DASHES = ("-", "--", "-.", ":", (0, (6, 3)), (0, (3, 1, 1, 1, 1, 1)), (0, (2, 1)), (0, (1, 3)))
SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.handlelength": 2.6,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a row's name is text, whatever dollar signs it has
}


class Chart(NamedTuple):
    figure: Figure
    caption: str


class NothingToDraw(Exception):
    """The results lack what a figure needs. The message says what, for the reader."""


def panels(
    count: int = 1, per_line: int = 2, height: float = 2.5, **shared: Any
) -> tuple[Figure, list[Axes]]:
    across = min(count, per_line)
    lines = math.ceil(count / across)
    figure = Figure(figsize=(PAGE_WIDTH if count > 1 else 5.2, height * lines + 0.3), layout="constrained")
    axes = list(figure.subplots(lines, across, squeeze=False, **shared).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index % len(_DASHES)]}


def point_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def wrap(text: str, width: int = 30) -> str:
    return textwrap.fill(text, width, break_on_hyphens=False)


def legend(figure: Figure, entries: dict[str, Any]) -> None:
    labels = [wrap(label) for label in entries]
    figure.legend(list(entries.values()), labels, loc="outside right upper")
    lines = sum(label.count("\n") + 1.5 for label in labels)
    figure.set_figheight(max(figure.get_figheight(), 0.115 * lines + 0.4))
    if max(map(len, labels)) > 16:
        figure.set_figwidth(PAGE_WIDTH)


def chosen_rows(results: Results, names: Sequence[str] = ()) -> list[str]:
    """The rows with these names or variants, or else all; at most as many as a figure can hold."""
    rows = [row.name for row in results.study.rows if not names or row.name in names or row.variant in names]
    if not rows:
        raise NothingToDraw(f"the study has no row or variant named {' or '.join(names)}")
    return rows[:MOST_ROWS]


def mark_if_unlike(figure: Figure, results: Results, metric: str, rows: Iterable[str]) -> str:
    """If the rows differ in test set or rate, say so over the figure, and return the same for its caption."""
    by_row = conditions_by_row(results.study).get(scoring_of(metric), {})
    if len({by_row[row] for row in rows if row in by_row}) < 2:
        return ""
    warning = "Not like for like: the rows differ in test set or rate."
    figure.suptitle(warning, x=0.01, horizontalalignment="left", fontsize=7, color=GREY)
    return f" {warning}"


def need(found: Iterable[object], what: str) -> None:
    if not list(found):
        raise NothingToDraw(f"no finished run has {what}")
