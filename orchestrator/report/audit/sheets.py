"""The page's tables of error rates: by group with their counts, how unequal they are, and the thresholds."""

from itertools import takewhile
from statistics import fmean

import numpy as np
import polars as pl

from fairtrain.scores import ALL, FEW_PAIRS, METRICS
from orchestrator.report.audit.rows import given_threshold, rate_scorings, set_name, threshold_origin
from orchestrator.report.columns import metric_label, scientific
from orchestrator.report.comparability import Scoring, conditions_by_row
from orchestrator.report.results import Results
from orchestrator.report.sheet import MISSING, Cell, Heading, Sheet, listing, number

MOST_ROWS = 12
MOST_GAPS = 30
_INEQUITY = [
    *(
        f"{rate}_{spread}"
        for rate in ("fmr", "fnmr")
        for spread in ("range", "max_min", "max_geomean", "gini")
    ),
    *("fdr", "inequity_rate", "garbe", "fpr_ratio"),
]
_INTERVAL = "95% interval"


def error_sheets(results: Results) -> list[Sheet]:
    found = [_Errors(results, scoring) for scoring in rate_scorings(results)]
    sheets = [
        sheet
        for each in found
        for sheet in (each.by_group(), each.inequity(), each.gaps(), each.thresholds())
    ]
    return [sheet for sheet in sheets if sheet.lines]


class _Errors:
    """One test set at one rate."""

    def __init__(self, results: Results, scoring: Scoring) -> None:
        self.results, self.scoring = results, scoring
        self.prefix, _, self.suffix = scoring
        scored = [row for row in results.study.rows if results.scored.get((row.name, scoring))]
        self.rows, self.left_out = scored[:MOST_ROWS], len(scored) - MOST_ROWS
        self.names = [row.name for row in self.rows]
        self.arrays = {
            row: [
                arrays
                for key in results.scored[row, scoring].values()
                if "counts" in (arrays := results.arrays(key))
            ]
            for row in self.names
        }
        own = results.summary.filter(pl.col("row").is_in(self.names), split="test")
        columns = "row", "metric", "group", "mean", "identities_low", "identities_high"
        self.cells = {line[:3]: line[3:] for line in own.select(columns).iter_rows()}
        self.groups = list(
            dict.fromkeys(
                name for each in self.arrays.values() for one in each for name in one["group_names"].tolist()
            )
        )

    def _title(self, text: str) -> str:
        several = len(rate_scorings(self.results)) > 1 or self.prefix or self.suffix
        return f"{text}: {set_name(self.scoring)}{self.suffix}" if several else text

    def _full(self, metric: str) -> str:
        return self.prefix + metric + self.suffix

    def _cell(self, row: str, metric: str, group: str = ALL) -> Cell:
        """A value over its interval."""
        value, interval = _with_interval(
            metric, *self.cells.get((row, self._full(metric), group), (None,) * 3)
        )
        return Cell(value, below=interval)

    def _reasons(self, metrics: list[str]) -> list[str]:
        """Why values are missing, or rest on too few pairs."""
        chosen = pl.col("metric").is_in([self._full(metric) for metric in metrics]) & pl.col("row").is_in(
            self.names
        )
        doubtful = pl.col("value").is_null() | (pl.col("note").str.contains(FEW_PAIRS, literal=True))
        missing = self.results.scores.filter(chosen, doubtful, split="test")
        reasons = missing.group_by("note", maintain_order=True).agg(pl.col("row").unique(maintain_order=True))
        return [f"{listing(rows, separator='; ')}: {note}" for note, rows in reasons.head(6).iter_rows()]

    def by_group(self) -> Sheet:
        lines = []
        for row, runs in self.arrays.items():
            groups = [*runs[0]["group_names"].tolist(), ALL] if runs else []
            for index, group in enumerate(groups):
                genuine, impostors, missed, false = (
                    fmean(run["counts"][index, kind] for run in runs) for kind in range(4)
                )
                cells = [
                    Cell(group),
                    self._cell(row, "fmr", group),
                    Cell(f"{false:,.0f}", below=f"of {impostors:,.0f}"),
                    self._cell(row, "fnmr", group),
                    Cell(f"{missed:,.0f}", below=f"of {genuine:,.0f}"),
                    self._cell(row, "eer", group),
                ]
                lines.append(("" if index else row, cells))
        labels = map(metric_label, ("fmr", "false_matches", "fnmr", "false_non_matches", "eer"))
        headings = [Heading("", label) for label in ("Group", *labels)]
        notes = [
            "FMR is the share of pairs of different people that are matched, and FNMR the share of pairs "
            "of one person that are rejected. A group's pairs have both images in it. All has every pair, "
            "across groups too. EER is at each group's own threshold, so it hides a shift between groups.",
            "Intervals are for other test people. They need known identities, and enough of them in a group.",
        ]
        if any(len(runs) > 1 for runs in self.arrays.values()):
            notes.append("Rates, the ends of intervals and counts are means over seeds.")
        if self.left_out > 0:
            notes.append(f"{self.left_out:,} more rows are in runs.csv.")
        return Sheet(
            self._title("Error rates at one threshold, with 95% intervals"),
            headings,
            lines,
            notes + self._reasons(["fmr", "fnmr"]),
        )

    def inequity(self) -> Sheet:
        metrics = [
            each
            for each in _INEQUITY
            if any((row, self._full(each), ALL) in self.cells for row in self.names)
        ]
        shown = metrics if len(self.groups) > 1 else []
        lines = [(metric_label(metric), [self._cell(row, metric) for row in self.names]) for metric in shown]
        note = (
            "Equal groups give 1 for the ratios, FDR and the inequity rate, and 0 for the others. FPR "
            "ratio counts pairs across groups too, so it can be near 1 while the groups' own FMRs are far "
            "apart."
        )
        headings = [Heading("", row) for row in self.names]
        title = self._title("How unequal the groups are, with 95% intervals")
        return Sheet(title, headings, lines, [note, *self._reasons(metrics)], corner="Measure")

    def gaps(self) -> Sheet:
        metrics = {self._full(metric): metric for metric in ("fmr", "fnmr")}
        chosen = pl.col("metric").is_in(list(metrics)) & pl.col("row").is_in(self.names)
        found: dict[tuple[str, str], dict[str, tuple[str, str]]] = {}
        for row, name, group, other, mean, low, high in self.results.group_differences.filter(
            chosen
        ).iter_rows():
            texts = _with_interval(metrics[name], mean, low, high, sign="+")
            found.setdefault((row, f"{group} − {other}"), {})[metrics[name]] = texts
        lines, before = [], None
        first_cut = list(found)[MOST_GAPS][0] if len(found) > MOST_GAPS else None
        for (row, groups), own in takewhile(lambda line: line[0][0] != first_cut, found.items()):
            cells = [
                groups,
                *(text for metric in metrics.values() for text in own.get(metric, (MISSING, ""))),
            ]
            lines.append(("" if row == before else row, [Cell(text) for text in cells]))
            before = row
        headings = [
            Heading(metric_label(metric), label)
            for metric in metrics.values()
            for label in ("Difference", _INTERVAL)
        ]
        note = "No interval is corrected for the others. All rows and groups are in group_differences.csv."
        return Sheet(
            self._title("Differences between groups"), [Heading("", "Groups"), *headings], lines, [note]
        )

    def thresholds(self) -> Sheet:
        conditions, lines = conditions_by_row(self.results.study)[self.scoring], []
        for row in self.rows:
            if runs := self.arrays[row.name]:
                rate, is_given = conditions[row.name].rate, given_threshold(row, self.suffix) is not None
                is_odds = row.settings.get("eval", {}).get("remedy") == "faircal"
                origin, _, remedy = threshold_origin(row, self.suffix).partition(", ")
                cells = [
                    Cell(
                        number(fmean(run["threshold"].item() for run in runs), decimals=4),
                        below="log-odds" if is_odds else _group_thresholds(runs),
                    ),
                    Cell(origin, below=remedy),
                    Cell(MISSING if is_given or rate is None else scientific(rate)),
                    Cell(_rate(self.cells.get((row.name, self._full("fmr"), ALL), [None])[0])),
                ]
                lines.append((row.name, cells))
        labels = "Threshold", "Origin", "Target FMR", "FMR on the test people"
        return Sheet(self._title("Thresholds"), [Heading("", label) for label in labels], lines)


def _group_thresholds(runs: list[dict[str, np.ndarray]]) -> str:
    if "group_thresholds" not in runs[0]:
        return ""
    means = np.mean([run["group_thresholds"] for run in runs], axis=0)
    return listing(
        [f"{name} {mean:.4f}" for name, mean in zip(runs[0]["group_names"], means, strict=True)], 12
    )


def _rate(rate: float | None) -> str:
    return MISSING if rate is None else scientific(float(f"{rate:.3g}")) if rate else "0"


def _with_interval(
    metric: str, value: float | None, low: float | None, high: float | None, sign: str = ""
) -> tuple[str, str]:
    known = METRICS[metric]
    middle, *ends = (number(each, known.scale, known.decimals, sign) for each in (value, low, high))
    return middle, "" if low == high else " to ".join(ends)
