"""Figures of scores and of training: differences, accuracy against fairness, sweeps and curves."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fairtrain.scores import ALL, AVG, METRICS, STD
from orchestrator.layout import Figure
from orchestrator.messages import VALIDATION
from orchestrator.report.columns import Column, accuracy, column_of, headline, unfairness
from orchestrator.report.comparison import UNLIKE, differences_in, unlike_rows
from orchestrator.report.figures.style import (
    COLOURS,
    GREY,
    Chart,
    chosen_rows,
    legend,
    line_style,
    mark_if_unlike,
    need,
    panels,
    point_style,
    wrap,
)
from orchestrator.report.results import Results, scalars

Points = Callable[[dict[str, Any]], Iterable[tuple[float, float]]]


def differences(results: Results, columns: list[Column]) -> Chart:
    rows, shown = chosen_rows(results)[1:], headline(columns)[:6]
    found = [
        differences_in(results, column).drop_nulls("mean").rows_by_key("row", named=True) for column in shown
    ]
    rows = [row for row in rows if any(row in by_row for by_row in found)]
    need(rows, "a partner in the first row")
    labels = [wrap(row) for row in rows]
    step = 0.1 + 0.12 * max(label.count("\n") + 1 for label in labels)
    figure, axes = panels(len(shown), 3 if len(shown) > 4 else 2, 0.8 + step * len(rows), sharey=True)
    for ax, column, by_row in zip(axes, shown, found, strict=True):
        ax.axvline(0, color=GREY, linewidth=0.7)
        for y, row in enumerate(rows):
            for d in by_row.get(row, []):
                ends = (
                    [d[key] for key in ("identity_low", "identity_high")]
                    if results.is_seedless(row)
                    else [d["low"], d["high"]]
                )
                if None not in ends:
                    ax.plot(np.multiply(ends, column.scale), [y, y], color=COLOURS[0])
                face = COLOURS[0] if d["resolved"] else "white"
                ax.plot(d["mean"] * column.scale, y, "o", color=COLOURS[0], markerfacecolor=face)
        ax.set_title(wrap(column.title, 36))
        ax.set_xlabel(f"Difference ({'higher' if column.higher_is_better else 'lower'} is better)")
        ax.xaxis.set_major_locator(MaxNLocator(4))
    axes[0].set_yticks(range(len(rows)), labels)
    axes[0].set_ylim(len(rows) - 0.5, -0.5)
    seedless = [results.is_seedless(row) for row in rows]
    how = "paired by seed, with 95% intervals. A filled point is resolved after Holm's correction."
    if all(seedless):
        how = "with 95% intervals over test people. A filled point's interval excludes 0."
    elif any(seedless):
        how += " A finished model's interval is over test people, and is not corrected."
    return Chart(figure, f"Each row minus {results.rows[0]}, {how}")


def tradeoff(results: Results, columns: list[Column]) -> Chart:
    both = accuracy(columns) + unfairness(columns)
    need(both[1:], "both an accuracy and a spread over groups")
    xs, ys = (_levels(results, column) for column in both)
    apart = unlike_rows(results, both)
    rows = [row for row in chosen_rows(results) if row in xs and row in ys and row not in apart]
    need(rows[1:], "another to be compared with")
    figure, (ax,) = panels()
    entries = {}
    for row in rows:
        (x, x_spread), (y, y_spread) = xs[row], ys[row]
        style = point_style(results.rows.index(row))
        entries[row] = ax.errorbar(x, y, y_spread, x_spread, linestyle="", elinewidth=0.6, **style).lines[0]
    ax.set(xlabel=both[0].title, ylabel=wrap(both[1].title, 40))
    legend(figure, entries)
    side = "right" if both[0].higher_is_better else "left"
    corner = f"{'upper' if both[1].higher_is_better else 'lower'} {side}"
    return Chart(
        figure,
        f"Accuracy against fairness on the test set: {corner} is better."
        + (" Bars are one standard deviation over seeds." if set(rows) - results.finished else "")
        + (f" Rows {UNLIKE} are left out." if apart else ""),
    )


def sweep(results: Results, spec: Figure) -> Chart:
    column = column_of(results, spec.metric, spec.group)
    levels, rows = _levels(results, column), chosen_rows(results, spec.rows)
    series: dict[str, list[tuple[Any, float, float]]] = defaultdict(list)
    flat: list[str] = []
    for row in results.study.rows:
        if row.name in rows and row.name in levels:
            x = reduce(_inside, str(spec.x).split("."), row.settings)
            others = [f"{key}={value}" for key, value in row.point.items() if key != spec.x]
            if x is None:
                flat.append(row.name)
            else:
                label = ", ".join(filter(None, [row.variant, *others])) or column.name
                series[label].append((x if isinstance(x, int | float) else str(x), *levels[row.name]))
    need(series, f"both {spec.x} and {column.name}")
    figure, (ax,) = panels()
    entries: dict[str, Any] = {}
    for name in flat:
        mean, spread = levels[name]
        entries[name] = ax.axhline(mean, **line_style(len(series) + len(entries)))
        ax.axhspan(mean - spread, mean + spread, color=entries[name].get_color(), alpha=0.12, linewidth=0)
    for index, (label, points) in enumerate(series.items()):
        entries[label] = ax.errorbar(*zip(*sorted(points), strict=True), elinewidth=0.6, **point_style(index))
    ax.set(xlabel=spec.x, ylabel=wrap(column.title, 40))
    legend(figure, entries)
    caption = f"Test {column.name} against {spec.x}: mean and standard deviation over seeds."
    return Chart(figure, caption + mark_if_unlike(figure, results, column.metric, rows))


def curves(results: Results) -> Chart:
    rows, validated = chosen_rows(results), _validated(results)
    figure, (ax, *others) = panels(1 + len(validated), 3)
    legend(figure, _mean_curves(results, rows, ax, _loss, "a training history"))
    ax.set(xlabel="Epochs trained", ylabel="Training loss")
    for ax, (name, column) in zip(others, validated.items(), strict=True):
        _mean_curves(results, rows, ax, partial(_logged, name, column.scale), "validation scores")
        unit = METRICS[column.kind].unit
        ax.set(xlabel="Epochs trained", ylabel=f"Validation {column.name}" + (f" ({unit})" if unit else ""))
    what = (
        "Training loss and validation scores, averaged over seeds. Losses"
        if validated
        else "Training loss, averaged over seeds. Levels"
    )
    return Chart(figure, f"{what} are comparable only between rows with the same loss.")


def _validated(results: Results) -> dict[str, Column]:
    """The first metric that was logged on the validation people: its level, and its spread over groups."""
    rows = chosen_rows(results)
    logged = {
        name: None
        for run in results.study.runs
        if run.row in rows
        for entry in results.history(run)
        for name in scalars(entry)
    }
    metric = next((name.split("/")[1] for name in logged if name.startswith(VALIDATION)), None)
    present = [group for group in (AVG, ALL, STD) if f"{VALIDATION}{metric}/{group}" in logged]
    groups = [group for group in present if group != ALL or AVG not in present]
    return {f"{VALIDATION}{metric}/{group}": Column(str(metric), group, "") for group in groups}


def _logged(name: str, scale: float, entry: dict[str, Any]) -> list[tuple[float, float]]:
    return [] if entry.get(name) is None else [(entry["epoch"] + 1, entry[name] * scale)]


def epsilon(results: Results, spec: Figure) -> Chart:
    figure, (ax,) = panels()
    rows = chosen_rows(results, spec.rows)
    legend(figure, _mean_curves(results, rows, ax, lambda entry: entry.get("epsilon", []), "logged |ε|"))
    ax.set(xlabel="Training step", ylabel="Batch mean of |ε|", ylim=(0, None))
    return Chart(figure, "MixFair's bias difference |ε| during training, averaged over seeds.")


def _inside(settings: Any, key: str) -> Any:
    return settings.get(key) if isinstance(settings, dict) else None


def _loss(entry: dict[str, Any]) -> list[tuple[float, float]]:
    # A second stage, such as PASS's, has no learning rate and a loss of another kind.
    return [(entry["epoch"] + 1, entry["loss"])] if "lr" in entry else []


def _levels(results: Results, column: Column) -> dict[str, tuple[float, float]]:
    """Each row's mean and spread, in printed units."""
    cells = results.summary.filter(split="test", metric=column.metric, group=column.group).drop_nulls("mean")
    return {
        row: (mean * column.scale, (spread or 0) * column.scale)
        for row, mean, spread in cells.select("row", "mean", "spread").iter_rows()
    }


def _mean_curves(results: Results, rows: list[str], ax: Axes, points: Points, what: str) -> dict[str, Any]:
    logged: dict[str, dict[float, list[float]]] = {row: defaultdict(list) for row in rows}
    for run in results.study.runs:
        for entry in results.history(run) if run.row in logged else []:
            for x, y in points(entry):
                logged[run.row][x].append(y)
    entries = {}
    for row, by_x in logged.items():
        if xs := sorted(by_x):
            style = line_style(results.rows.index(row))
            style["marker"] = "o" if len(xs) == 1 else ""
            (entries[row],) = ax.plot(xs, [np.mean(by_x[x]) for x in xs], **style)
    need(entries, what)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return entries
