"""Error rates by group: DET curves, score distributions, rates against the threshold, and the FMR matrix."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from fairtrain.intervals import divide
from fairtrain.scores import ALL, METRICS
from orchestrator.layout import Figure
from orchestrator.report.columns import metric_label, scientific
from orchestrator.report.figures.identities import Arrays, stored_arrays
from orchestrator.report.figures.style import (
    GREY,
    INK,
    Chart,
    legend,
    line_style,
    mark_if_unlike,
    need,
    panels,
    point_style,
    wrap,
)
from orchestrator.report.results import Results

MOST_PANELS, MOST_GROUPS = 6, 12
_MOST_BINS = 80
_HIGHEST_FMR = 0.2
_POWERS = FuncFormatter(lambda value, _: f"{value:g}" if value >= 0.01 else scientific(value))


@dataclass(frozen=True)
class _Curves:
    """One group's pairs in one run."""

    name: str
    index: int
    edges: np.ndarray
    genuine: np.ndarray
    impostor: np.ndarray
    counts: np.ndarray

    @property
    def fmr(self) -> np.ndarray:
        return _positive(divide(np.r_[self.impostor[::-1].cumsum()[::-1], 0], self.impostor.sum()))

    @property
    def fnmr(self) -> np.ndarray:
        return _positive(divide(np.r_[0, self.genuine.cumsum()], self.genuine.sum()))

    @property
    def operating_point(self) -> np.ndarray:
        """FMR and FNMR at the threshold itself, from the exact counts."""
        return _positive(divide(self.counts[[3, 2]], self.counts[[1, 0]]))


def _positive(rates: np.ndarray) -> np.ndarray:
    """A logarithmic axis has no place for 0."""
    return np.where(rates > 0, rates, np.nan)


def _runs(results: Results, spec: Figure) -> tuple[dict[str, Arrays], str]:
    """Each row's first finished run that has error rates, and what a caption must say about that choice."""
    stored = stored_arrays(results, spec, "rates", spec.prefix, first_only=True)
    runs = {row: next(iter(by_seed.values())) for row, by_seed in stored.items()}
    shown = dict(list(runs.items())[:MOST_PANELS])
    remarks = [
        f'The set is "{spec.set}".' if spec.prefix else "",
        "Each trained row shows its first finished seed." if shown.keys() - results.finished else "",
        f"Only the first {MOST_PANELS} rows are drawn." if len(runs) > len(shown) else "",
        f"Only the {MOST_GROUPS} largest groups are drawn."
        if any(len(arrays["group_names"]) > MOST_GROUPS for arrays in shown.values())
        else "",
    ]
    return shown, "".join(f" {remark}" for remark in remarks if remark)


def _largest_groups(arrays: Arrays) -> np.ndarray:
    sizes = arrays["counts"][: max(len(arrays["group_names"]), 1), 1]
    return np.sort(np.argsort(-sizes, kind="stable")[:MOST_GROUPS])


def _by_group(
    results: Results,
    spec: Figure,
    draw: Callable[[Axes, _Curves, Arrays], Any],
    finish: Callable[[Axes, Arrays], None],
    caption: str,
    key: dict[str, Any],
) -> Chart:
    """A panel for each row, with each group drawn in it. `key` has the legend's further entries."""
    runs, remarks = _runs(results, spec)
    figure, axes = panels(
        len(runs), height=2.3, **({"sharex": True, "sharey": True} if spec.kind == "det" else {})
    )
    places: dict[str, int] = {}
    entries = {}
    for ax, (row, arrays) in zip(axes, runs.items(), strict=True):
        names = arrays["group_names"].tolist() or [ALL]
        for code in _largest_groups(arrays):
            index = places.setdefault(names[code], len(places))
            genuine, impostor = arrays["histograms"][code]
            curves = _Curves(names[code], index, arrays["edges"], genuine, impostor, arrays["counts"][code])
            entries[curves.name] = draw(ax, curves, arrays)
        ax.set_title(wrap(row, 40))
    for ax, arrays in zip(axes, runs.values(), strict=True):
        finish(ax, arrays)
    legend(figure, entries | key)
    return Chart(figure, caption + remarks + mark_if_unlike(figure, results, f"{spec.prefix}fmr", runs))


def det(results: Results, spec: Figure) -> Chart:
    def draw(ax: Axes, curves: _Curves, _: Arrays) -> Any:
        # Beyond the rates that anyone deploys, FNMR plunges and would squeeze the rest.
        shown = curves.fmr <= np.fmax(_HIGHEST_FMR, 2 * curves.operating_point[0])
        ax.plot(curves.fmr[shown], curves.fnmr[shown], **line_style(curves.index))
        ax.plot(
            *curves.operating_point,
            markeredgecolor="white",
            markersize=6.5,
            zorder=3,
            **point_style(curves.index),
        )
        return Line2D([], [], **line_style(curves.index) | point_style(curves.index))

    def finish(ax: Axes, _: Arrays) -> None:
        ax.set(xlabel="False match rate", ylabel="False non-match rate")
        ax.tick_params(labelbottom=True, labelleft=True)
        _logarithmic(ax, "xy")

    caption = (
        "DET curves within each group: lower left is better. The points are where the row's threshold puts "
        "each group. A rate of 0 cannot be drawn."
    )
    return _by_group(results, spec, draw, finish, caption, {})


def score_distributions(results: Results, spec: Figure) -> Chart:
    def draw(ax: Axes, curves: _Curves, _: Arrays) -> Any:
        for counts, dashes in ((curves.impostor, "-"), (curves.genuine, "--")):
            bins = np.clip(3 * np.cbrt(counts.sum()), 8, _MOST_BINS)
            starts = np.arange(0, len(counts), math.ceil(len(counts) / bins))
            edges = curves.edges[np.r_[starts, -1]]
            density = divide(np.add.reduceat(counts, starts), counts.sum() * np.diff(edges))
            style: dict[str, Any] = point_style(curves.index) | {"linestyle": dashes, "markersize": 3.5}
            ax.plot(
                (edges[:-1] + edges[1:]) / 2,
                density,
                markevery=[int(np.nan_to_num(density).argmax())],
                **style,
            )
        return Line2D([], [], **point_style(curves.index))

    def finish(ax: Axes, arrays: Arrays) -> None:
        _mark_threshold(ax, arrays)
        ax.set(ylabel="Density", ylim=(0, None))

    caption = "Scores within each group. Different people to the right of the threshold are falsely matched."
    return _by_group(results, spec, draw, finish, caption, _key("Different people", "Same person"))


def threshold_rates(results: Results, spec: Figure) -> Chart:
    def draw(ax: Axes, curves: _Curves, arrays: Arrays) -> Any:
        style = point_style(curves.index)
        for rates, dashes in ((curves.fmr, "-"), (curves.fnmr, "--")):
            ax.plot(curves.edges, rates, dashes, color=style["color"])
        ax.plot([arrays["threshold"]] * 2, curves.operating_point, linestyle="", zorder=3, **style)
        return Line2D([], [], **style)

    def finish(ax: Axes, arrays: Arrays) -> None:
        _mark_threshold(ax, arrays)
        ax.set_ylabel("Error rate")
        _logarithmic(ax, "y")

    caption = "Each group's error rates at every threshold. Where lines part, groups are treated unequally."
    return _by_group(results, spec, draw, finish, caption, _key("FMR", "FNMR"))


def _key(solid: str, dashed: str) -> dict[str, Any]:
    lines: dict[str, Any] = {solid: ("-", INK), dashed: ("--", INK), "Threshold": (":", GREY)}
    return {
        f"{label} ": Line2D([], [], linestyle=dashes, color=colour)
        for label, (dashes, colour) in lines.items()
    }


def _mark_threshold(ax: Axes, arrays: Arrays) -> None:
    ax.axvline(arrays["threshold"].item(), color=GREY, linestyle=":", linewidth=0.9)
    ax.set_xlabel("Score after the remedy" if arrays["calibrated"] else "Cosine")


def _logarithmic(ax: Axes, names: str) -> None:
    if not any(
        np.isfinite(line.get_xydata()).all(1).any() for line in ax.lines if line.get_linestyle() != ":"
    ):
        ax.update_datalim([(0.01, 0.01), (1, 1)], updatex="x" in names)  # there is no error to draw
    for name in names:
        ax.set(**{f"{name}scale": "log"})
        axis = getattr(ax, f"{name}axis")
        low, high = getattr(ax, f"get_{name}lim")()
        steps = (1,) if high > 100 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
        axis.set_major_locator(LogLocator(subs=tuple(steps), numticks=7))
        axis.set_major_formatter(_POWERS)
        axis.set_minor_formatter(NullFormatter())
        axis.set_tick_params(which="minor", length=0)
    ax.grid(color="#e6e6e6", linewidth=0.5)


def fmr_matrix(results: Results, spec: Figure) -> Chart:
    runs, remarks = _runs(results, spec)
    runs = {row: arrays for row, arrays in runs.items() if len(arrays["group_names"]) > 1}
    need(runs, "two groups")
    cells = {row: _matrix(arrays) for row, arrays in runs.items()}
    measured = np.concatenate([rates[np.isfinite(rates)] for _, rates, _ in cells.values()])
    norm = (
        LogNorm(measured.min(), max(measured.max(), 2 * measured.min())) if len(measured) else LogNorm(1, 10)
    )
    size = max(len(names) for names, _, _ in cells.values())
    across = 3 if size <= 3 else 2 if size <= 5 else 1
    figure, axes = panels(len(runs), across, 0.9 + 0.33 * size)
    if len(runs) == 1 or across == 1:
        figure.set_figwidth(min(2 + 0.62 * size, 6.9))
    colours = colormaps["Oranges"].with_extremes(bad="#eeeeee")
    for ax, (row, (names, rates, bounds)) in zip(axes, cells.items(), strict=True):
        ax.imshow(rates, cmap=colours, norm=norm, aspect="auto")
        for (y, x), rate in np.ndenumerate(rates):
            known = np.isfinite(rate)
            text = (
                _short(float(rate))
                if known
                else f"< {_short(float(bounds[y, x]))}"
                if np.isfinite(bounds[y, x])
                else "–"
            )
            colour = "white" if known and norm(rate) > 0.65 else INK
            ax.text(x, y, text, color=colour, ha="center", va="center", fontsize=7.5 if size <= 8 else 6)
        labels = [wrap(name, 14) for name in names]
        slanted: dict[str, Any] = (
            {"rotation": 40, "ha": "right"} if max(map(len, names)) > 8 or size > 6 else {}
        )
        ax.set_xticks(range(len(names)), labels, **slanted)
        ax.set_yticks(range(len(names)), labels)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        ax.set_title(f"{wrap(row, 28)}\n{metric_label('fmr')}")
    caption = (
        "The false match rate between people of each two groups. Grey cells have too few false matches to "
        "measure, and give an upper bound that counts each two people once. A dash means no pairs."
    )
    return Chart(figure, caption + remarks + mark_if_unlike(figure, results, f"{spec.prefix}fmr", runs))


def _matrix(arrays: Arrays) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The groups, the measured rates and the bounds, in printed units."""
    chosen, scale = _largest_groups(arrays), METRICS["fmr"].scale
    false, pairs, bounds = (
        arrays[f"matrix_{name}"][np.ix_(chosen, chosen)] for name in ("false_matches", "pairs", "bound")
    )
    rates = np.where(np.isnan(bounds), divide(false, pairs), np.nan)
    return arrays["group_names"][chosen].tolist(), rates * scale, bounds * scale


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"
