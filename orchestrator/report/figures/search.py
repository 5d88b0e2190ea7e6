"""Figures of a search. All that they show was measured on validation identities."""

from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from orchestrator.report.columns import goal_columns
from orchestrator.report.figures.style import COLOURS, GREY, INK, Chart, legend, need, panels, wrap
from orchestrator.report.results import Results, measured
from orchestrator.store.records import SearchRecord

_KINDS: dict[str, dict[str, Any]] = {
    "Complete": {"marker": "o", "color": COLOURS[0], "markerfacecolor": "white"},
    "Pruned (last score)": {"marker": "x", "color": GREY},
    "Pareto front": {"marker": "o", "color": COLOURS[0]},
    "Chosen": {"marker": "*", "color": COLOURS[1], "markersize": 10},
}


def history(results: Results, search: SearchRecord) -> Chart:
    objective = search.objectives[0]
    column = goal_columns(results, search)[0]
    complete = {
        trial.number: (trial.number, trial.values[0] * column.scale)
        for trial in search.trials
        if trial.values
    }
    need(complete, "a complete trial")
    pruned = [
        (trial.number, trial.curve[max(trial.curve)] * column.scale)
        for trial in search.trials
        if trial.state == "pruned" and trial.curve
    ]
    figure, (ax,) = panels()
    numbers, values = zip(*complete.values(), strict=True)
    best = list(accumulate(values, max if objective.direction == "maximize" else min))
    (steps,) = ax.step(numbers, best, where="post", color=INK, linewidth=0.7)
    entries = _scatter(ax, search, complete, {"Pruned (last score)": pruned})
    ax.set(xlabel="Trial", ylabel=wrap(f"Validation {column.title}", 36))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure, entries | {"Best so far": steps})
    return Chart(figure, f"{search.variant}: the first objective of each trial.")


def pareto(results: Results, search: SearchRecord) -> Chart:
    """The first two objectives or, if there is only one, it and the first constrained metric."""
    goals = goal_columns(results, search)
    need(goals[1:], "two objectives")
    x, y = goals[:2]
    points = {
        trial.number: (values[x.metric, x.group] * x.scale, values[y.metric, y.group] * y.scale)
        for trial in search.trials
        if (values := measured(search, trial))
    }
    need(points, "a complete trial")
    figure, (ax,) = panels()
    front = [points[number] for number in search.front if number in points]
    entries = _scatter(ax, search, points, {"Pareto front": front})
    for constraint in search.constraints:
        for column, draw in ((x, ax.axvline), (y, ax.axhline)):
            for bound in (constraint.at_least, constraint.at_most):
                if bound is not None and (constraint.metric, constraint.group) == (
                    column.metric,
                    column.group,
                ):
                    entries["Constraint"] = draw(
                        bound * column.scale, color=GREY, linestyle="--", linewidth=0.8
                    )
    for number in set(search.front) & points.keys():
        ax.annotate(str(number), points[number], (4, 4), textcoords="offset points", fontsize=6.5)
    ax.set(xlabel=f"Validation {x.title}", ylabel=wrap(f"Validation {y.title}", 36))
    legend(figure, entries)
    return Chart(figure, f"{search.variant}: complete trials. Those on the front carry their number.")


def importance(results: Results, search: SearchRecord) -> Chart:
    need(search.importance, "enough trials")
    keys = sorted(search.importance, key=search.importance.__getitem__)
    figure, (ax,) = panels(height=0.5 + 0.25 * len(keys))
    bars = ax.barh(keys, [search.importance[key] for key in keys], height=0.6, color=COLOURS[0])
    ax.bar_label(bars, fmt="%.2f", padding=3)
    ax.set(xlabel=f"Importance for validation {goal_columns(results, search)[0].name}")
    ax.margins(x=0.1)
    return Chart(figure, f"{search.variant}: each setting's importance. With few trials this is only a hint.")


def _scatter(
    ax: Axes,
    search: SearchRecord,
    complete: dict[int, tuple[int, float]] | dict[int, tuple[float, float]],
    further: dict[str, list[Any]],
) -> dict[str, Any]:
    chosen = [point for number, point in complete.items() if number == search.winner]
    by_kind = {"Complete": list(complete.values()), **further, "Chosen": chosen}
    return {
        kind: ax.plot(*zip(*points, strict=True), linestyle="", **_KINDS[kind])[0]
        for kind, points in by_kind.items()
        if points
    }
