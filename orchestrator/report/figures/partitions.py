"""Who is in each subset of INV-REG's partitions."""

import json
from typing import Any

import numpy as np

from orchestrator.layout import Figure
from orchestrator.report.figures.identities import stored_arrays
from orchestrator.report.figures.style import COLOURS, INK, Chart, legend, need, panels, wrap
from orchestrator.report.results import Results

_HATCHES = ("", "////", "....", "\\\\\\\\", "xxxx")


def partition_makeup(results: Results, spec: Figure) -> Chart:
    # Subset numbers mean nothing from one seed to the next, so seeds cannot be averaged.
    makeups = {}
    for row, by_seed in stored_arrays(results, spec, "partition_makeup").items():
        seed, arrays = next(iter(by_seed.items()))
        for number, makeup in enumerate(map(json.loads, arrays["makeups"]), 1):
            attribute = spec.attribute or max(makeup, key=lambda name: name.count("×"), default=None)
            if attribute in makeup and spec.partition in (None, number):
                makeups[f"{wrap(row, 28)}\npartition {number}, seed {seed}"] = makeup[attribute]
    need(makeups, f"a partition with its make-up by {spec.attribute or 'an attribute'}")

    values = sorted({value for makeup in makeups.values() for value in makeup})
    figure, axes = panels(len(makeups), 3, 0.85 + 0.14 * len(values), sharey=True)
    entries: dict[str, Any] = {}
    for ax, (title, makeup) in zip(axes, makeups.items(), strict=True):
        counts = np.array(list(makeup.values()))
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        starts = shares.cumsum(axis=1) - shares
        for subset in range(shares.shape[1]):
            entries[f"Subset {subset + 1}"] = ax.barh(
                [values.index(value) for value in makeup],
                shares[:, subset],
                left=starts[:, subset],
                color=COLOURS[subset % len(COLOURS)],
                hatch=_HATCHES[subset % len(_HATCHES)],
                edgecolor="white",
                linewidth=0.3,
            )
        for boundary in (100 * counts.sum(axis=0).cumsum() / counts.sum())[:-1]:
            entries["All identities"] = ax.axvline(boundary, color=INK, linestyle="--", linewidth=0.9)
        ax.set_title(title, fontsize=7)
        ax.set(xlim=(0, 100), xticks=[0, 50, 100])
    for ax in axes[-3:]:
        ax.set_xlabel("% of identities")
    axes[0].set_yticks(range(len(values)), values, fontsize=7)
    axes[0].invert_yaxis()
    legend(figure, entries)
    return Chart(
        figure,
        "How each group's training identities are shared between the subsets. A partition that ignores the "
        "groups follows the dashed line. Subset numbers are arbitrary.",
    )
