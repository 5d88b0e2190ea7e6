"""Intervals over test identities for differences, from the resamples that are stored with each score."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import polars as pl

from fairtrain.intervals import Estimate, Estimates, difference, group_differences, mean_of, unpack
from orchestrator.report.comparability import Scoring

if TYPE_CHECKING:
    from orchestrator.report.results import Results

_NAMES = dict.fromkeys(("row", "metric", "group"), pl.String())


def row_estimates(results: "Results", row: str, scoring: Scoring) -> Estimates:
    """The mean over a row's finished seeds of each score that all of them have."""
    seeds = list(_by_seed(results, row, scoring).values())
    shared = [key for key in seeds[0] if all(key in each for each in seeds)] if seeds else []
    return {key: mean_of([each[key] for each in seeds]) for key in shared}


def between_rows(results: "Results") -> pl.DataFrame:
    """Each row minus the first, over the same pairs of runs as the difference itself."""
    ends = dict.fromkeys(("identity_low", "identity_high"), pl.Float64())
    lines = [line for scoring in results.rates("test") for line in _between_rows(results, scoring)]
    return pl.DataFrame(lines, _NAMES | ends, orient="row")


def _between_rows(results: "Results", scoring: Scoring) -> Iterator[tuple[object, ...]]:
    (prefix, _, suffix), (baseline, *rows) = scoring, results.rows
    first = _by_seed(results, baseline, scoring) if rows else {}
    for row in rows if any(first.values()) else []:
        own = _by_seed(results, row, scoring)
        # A finished model's one run is the partner of every seed.
        constant = not results.finished.isdisjoint((row, baseline))
        runs = [(own[a], first[b]) for a in own for b in (first if constant else first.keys() & {a})]
        for metric, group in dict.fromkeys(key for each in own.values() for key in each):
            paired = [
                (a[metric, group], b[metric, group])
                for a, b in runs
                if (metric, group) in a and (metric, group) in b
            ]
            if paired:
                one, other = map(mean_of, zip(*paired, strict=True))
                yield (
                    row,
                    prefix + metric + suffix,
                    group,
                    *difference(one, other),
                )


def between_groups(results: "Results") -> pl.DataFrame:
    """Within each row, each group's FMR and FNMR minus each other group's."""
    lines = [
        (row, prefix + gap.metric + suffix, *gap[1:])
        for prefix, protocol, suffix in results.rates("test")
        if protocol == "rates"
        for row in results.rows
        for gap in group_differences(row_estimates(results, row, (prefix, protocol, suffix)))
    ]
    numbers = dict.fromkeys(("mean", "identity_low", "identity_high"), pl.Float64())
    return pl.DataFrame(lines, _NAMES | {"other": pl.String()} | numbers, orient="row")


def _by_seed(results: "Results", row: str, scoring: Scoring) -> dict[int, Estimates]:
    """Every defined score of each scored run. Those without stored resamples have no interval."""
    found = {}
    for seed, key in results.scored.get((row, scoring), {}).items():
        scores = [score for score in results.records[key].scores if score.value is not None]
        resampled = unpack(results.arrays(key)) if any(score.low is not None for score in scores) else {}
        values = {(score.metric, score.group): score.value for score in scores}
        found[seed] = {key: resampled.get(key) or Estimate(value) for key, value in values.items()}
    return found
