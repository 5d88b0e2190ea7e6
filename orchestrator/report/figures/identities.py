"""Figures of per-identity values: similarity distributions, and the identities with most false accepts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fairtrain.scores import METRICS
from orchestrator.layout import Figure
from orchestrator.report.figures.style import (
    Chart,
    chosen_rows,
    legend,
    line_style,
    mark_if_unlike,
    need,
    panels,
    wrap,
)
from orchestrator.report.results import Results

Arrays = dict[str, np.ndarray]
_WORST_COUNT = 500


def stored_arrays(
    results: Results, spec: Figure, protocol: str, prefix: str = "", first_only: bool = False
) -> dict[str, dict[int, Arrays]]:
    """A protocol's arrays by row and seed, from the final state, and never from validation."""
    found: dict[str, dict[int, Arrays]] = {row: {} for row in chosen_rows(results, spec.rows)}
    for run in results.study.runs:
        for link in run.scores if run.row in found and not (first_only and found[run.row]) else []:
            wanted = (link.prefix, link.protocol, link.suffix) == (prefix, protocol, "")
            if wanted and link.split != "validation" and (arrays := results.arrays(link.key)):
                found[run.row][run.seed] = arrays
    found = {row: by_seed for row, by_seed in found.items() if by_seed}
    need(found, f"stored the {protocol.replace('_', ' ')} data for it")
    return found


def group_name(arrays: Arrays, code: int) -> str:
    return str(arrays["group_names"][code]) if 0 <= code < len(arrays["group_names"]) else "No group"


def group_similarity(results: Results, spec: Figure) -> Chart:
    found = stored_arrays(results, spec, "similarity")
    figure, axes = panels(2 * len(found), height=2.0, sharex="col")
    entries: dict[str, Any] = {}
    for line, (row, by_seed) in enumerate(found.items()):
        groups, first = _pooled(by_seed, "group"), next(iter(by_seed.values()))
        for ax, metric in zip(axes[2 * line :], ("intra", "inter"), strict=False):
            values = _pooled(by_seed, metric)
            # People without a group are drawn only if nobody has one.
            shown = np.isfinite(values) & ((groups >= 0) | (groups.max() < 0))
            for code in np.unique(groups[shown]):
                own = values[shown & (groups == code)]
                entries[group_name(first, code)] = _density(ax, own, max(code, 0), values[shown].std() / 2)
            ax.set(title=wrap(row, 40), xlabel=METRICS[metric].label, ylabel="Density", ylim=(0, None))
    need(entries, "a defined similarity")
    legend(figure, entries)
    caption = "Similarity within and between test identities, by group, with all seeds pooled."
    return Chart(figure, caption + mark_if_unlike(figure, results, "intra", found))


def inter_similarity(results: Results, spec: Figure) -> Chart:
    figure, (ax,) = panels()
    entries = {
        row: _density(ax, values, results.rows.index(row))
        for row, by_seed in stored_arrays(results, spec, "similarity").items()
        if np.isfinite(values := _pooled(by_seed, "inter")).any()
    }
    need(entries, "a defined similarity")
    ax.set(xlabel=METRICS["inter"].label, ylabel="Density", ylim=(0, None))
    legend(figure, entries)
    caption = "Each test identity's similarity to its nearest others, with all seeds pooled."
    return Chart(figure, caption + mark_if_unlike(figure, results, "inter", entries))


def worst_identities(results: Results, spec: Figure) -> Chart:
    figure, (ax,) = panels()
    entries = {}
    for row, by_seed in stored_arrays(results, spec, "allpairs").items():
        defined = [arrays["ifpr"] for arrays in by_seed.values() if np.isfinite(arrays["ifpr"]).all()]
        if not defined:
            continue
        ranked = np.mean([-np.sort(-ifpr)[:_WORST_COUNT] for ifpr in defined], axis=0)
        ranks = np.arange(1, len(ranked) + 1)
        (entries[row],) = ax.plot(
            ranks, ranked * METRICS["afpr"].scale, **line_style(results.rows.index(row))
        )
    need(entries, "a false accept")
    ax.set(xlabel="Identities, by falling iFPR", ylabel=f"iFPR (×{METRICS['afpr'].unit})", ylim=(0, None))
    legend(figure, entries)
    caption = "The largest false positive rates of single test identities, averaged over seeds by rank."
    return Chart(figure, caption + mark_if_unlike(figure, results, "afpr", entries))


def _pooled(by_seed: Mapping[int, Arrays], name: str) -> np.ndarray:
    return np.concatenate([arrays[name] for arrays in by_seed.values()])


def _density(ax: Axes, values: np.ndarray, index: int, least_spread: float = 0) -> Any:
    """A Gaussian kernel estimate with Scott's bandwidth. scipy's refuses values that are all equal.

    `least_spread` keeps a group of one or two people from being a spike that flattens the other curves.
    """
    values = values[np.isfinite(values)].astype(float)
    width = max(max(values.std(), least_spread) * len(values) ** -0.2, 1e-4)
    grid = np.linspace(values.min() - 3 * width, values.max() + 3 * width, 200)
    density = [np.exp(-0.5 * ((x - values) / width) ** 2).mean() / (width * np.sqrt(2 * np.pi)) for x in grid]
    return ax.plot(grid, density, **line_style(index))[0]
