"""What the differences between rows amount to: a sentence, and the tables behind it."""

from typing import Any

import polars as pl

from fairtrain.intervals import MIN_IDENTITIES
from fairtrain.scores import ALL
from orchestrator.report.audit.rows import is_deployed
from orchestrator.report.columns import Column, headline, unfairness
from orchestrator.report.results import Results
from orchestrator.report.sheet import MISSING, Cell, Heading, Sheet, counted, listing, number
from orchestrator.report.statistics import POWER

UNLIKE = "scored on another test set or at another rate"
_MOST_SEEDS = 100
_PEOPLE = f"known identities, and {MIN_IDENTITIES} of them in a group"


def differences_in(results: Results, column: Column) -> pl.DataFrame:
    return results.differences.filter(metric=column.metric, group=column.group)


def unlike_rows(results: Results, columns: list[Column]) -> set[str]:
    """The rows that cannot be compared with the first in one or more of these columns."""
    return {row for metric in {column.metric for column in columns} for row in results.unlike(metric)}


def any_comparable(results: Results, columns: list[Column]) -> bool:
    return any(len(results.unlike(column.metric)) < len(results.rows) - 1 for column in columns)


def finding(results: Results, columns: list[Column]) -> str:
    """Every resolved difference in the leading columns, good or bad. It never picks a best row."""
    leading = list(dict.fromkeys([*headline(columns)[:1], *unfairness(columns), *headline(columns)]))[:2]
    if any(map(is_deployed, results.study.rows)):  # fewer rejections may have been bought with false matches
        overall = [column for column in columns if (column.kind, column.group) == ("fmr", ALL)]
        leading = list(dict.fromkeys(leading + overall[:1]))
    if not leading or results.summary.filter(split="test")["n"].sum() == 0:
        return "No test score is available yet."
    where = "On generated faces" if any(data.generated for data in results.study.data) else "On the test set"
    first = results.rows[0]
    if len(results.rows) == 1:
        means = [
            results.summary.filter(split="test", metric=c.metric, group=c.group)["mean"] for c in leading
        ]
        levels = [
            f"{number(mean[0] if len(mean) else None, c.scale, c.decimals)} in {c.name}"
            for c, mean in zip(leading, means, strict=True)
        ]
        return f"{where}, {first} scores {' and '.join(levels)}."
    if not any_comparable(results, leading):
        return f"{where}, no row is compared with {first}: each was {UNLIKE}."
    seedless = pl.col("row").is_in(list(filter(results.is_seedless, results.rows)))
    testable = pl.col("p_holm").is_not_null() | (seedless & pl.col("identity_low").is_not_null())
    tested = [(column, differences_in(results, column).filter(testable)) for column in leading]
    tested = [(column, frame) for column, frame in tested if len(frame)]
    if not tested:
        needed = _PEOPLE if all(map(results.is_seedless, results.rows)) else "two finished seeds that vary"
        return f"{where}, no difference from {first} can be tested: that takes {needed}."
    clauses = [_clause(column, frame) for column, frame in tested]
    if apart := unlike_rows(results, leading):
        clauses.append(f"this leaves out {counted(len(apart), 'row')} {UNLIKE}")
    return f"{where}, compared with {first}, {'; '.join(clauses)}."


def _clause(column: Column, tested: pl.DataFrame) -> str:
    resolved, seeds = tested.filter("resolved"), tested.drop_nulls("p_holm")["n"]
    if resolved.is_empty():
        evidence = counted(max(seeds), "seed") if len(seeds) else "these test people"
        return f"no difference in {column.name} is resolved with {evidence}"
    changes, unit = [], "e-5" if column.scale == 1e5 else ""
    for word, side in (("higher", pl.col("mean") > 0), ("lower", pl.col("mean") < 0)):
        rows = resolved.filter(side).select("row", "mean").rows()
        if rows:
            sizes = [
                f"{row} ({number(mean, column.scale, column.decimals, '+')}{unit})" for row, mean in rows
            ]
            changes.append(f"{word} for {listing(sizes, 3)}")
    rest = len(tested) - len(resolved)
    unresolved = f", and unresolved for {counted(rest, 'other row')}" if rest else ""
    return f"{column.name} is {' and '.join(changes)}{unresolved}"


def difference_sheets(results: Results, columns: list[Column]) -> list[Sheet]:
    sheets = []
    for column in headline(columns):
        found = differences_in(results, column)
        texts = [(d["row"], _difference_texts(results, column, d)) for d in found.iter_rows(named=True)]
        hidden = {"95% over test people"} if found["identity_low"].is_null().all() else set()
        if all(map(results.is_seedless, found["row"])):
            hidden |= {"n", "95% over seeds", "p", "Holm p"}
        if texts:
            labels = [label for label in texts[0][1] if label not in hidden]
            lines = [(row, [Cell(own[label]) for label in labels]) for row, own in texts]
            title = f"{column.title}: each row minus {results.rows[0]}"
            sheets.append(Sheet(title, [Heading("", label) for label in labels], lines))
    return sheets


def _difference_texts(results: Results, column: Column, d: dict[str, Any]) -> dict[str, str]:
    def signed(key: str) -> str:
        return number(d[key], column.scale, column.decimals, "+")

    def interval(low: str, high: str) -> str:
        return MISSING if d[low] is None else f"{signed(low)} to {signed(high)}"

    return {
        "n": str(d["n"]),
        "Difference": signed("mean"),
        "95% over seeds": interval("low", "high"),
        "p": _p(d["p"]),
        "Holm p": _p(d["p_holm"]),
        "95% over test people": interval("identity_low", "identity_high"),
        "Verdict": _verdict(column, d, results.is_seedless(d["row"])),
    }


def differences_method(results: Results) -> str:
    seedless = [results.is_seedless(row) for row in results.rows[1:]]
    parts = {
        "Differences are paired by seed. Intervals over seeds are Student's t and are not corrected. "
        f"Holm's family is the rows of one column. Seeds needed are a total, for {POWER:.0%} power if the "
        "true difference and its spread are those seen, which few seeds estimate poorly.": not (
            seedless and all(seedless)
        ),
        "A finished model's value stands for every seed of a trained row.": results.finished
        and not all(seedless),
        "Intervals over test people resample identities, the same ones for both rows, and are not "
        "corrected.": True,
        "They alone decide between two finished models.": any(seedless),
    }
    return " ".join(text for text, applies in parts.items() if applies)


def _p(value: float | None) -> str:
    return "< 0.001" if value is not None and value < 0.001 else number(value, decimals=3)


def _verdict(column: Column, d: dict[str, Any], seedless: bool) -> str:
    if d["resolved"]:
        return "better" if (d["mean"] > 0) == column.higher_is_better else "worse"
    if d["mean"] is None and seedless:
        return "undefined"
    if seedless and d["identity_low"] is None:
        return "no interval"
    if seedless:
        return "the same" if d["identity_low"] == d["identity_high"] == 0 else "unresolved"
    if d["p_holm"] is None:
        return "needs two seeds" if d["n"] < 2 else "untestable: the same in every seed"
    seeds = d["seeds_needed"]
    if seeds is None:
        return "no difference seen"
    return f"unresolved; {f'about {seeds}' if seeds <= _MOST_SEEDS else f'over {_MOST_SEEDS}'} seeds needed"


def identity_sheet(results: Results, columns: list[Column]) -> Sheet | None:
    """The intervals from resampling test identities, where any were computed."""
    known = results.summary.filter(split="test").drop_nulls("identities_low")
    ends = {
        line[:3]: line[3:]
        for line in known.select("row", "metric", "group", "identities_low", "identities_high").iter_rows()
    }
    measured = {key[1:] for key in ends}
    shown = [column for column in columns if (column.metric, column.group) in measured]
    if not shown:
        return None

    def cell(row: str, column: Column) -> Cell:
        found = ends.get((row, column.metric, column.group), [None])
        return Cell(" to ".join(number(end, column.scale, column.decimals) for end in found))

    note = "Each end is the mean over seeds. More seeds do not narrow these; more test identities do."
    if results.finished >= set(results.rows):
        note = "More test identities narrow these."
    if not unlike_rows(results, shown):
        note += " All rows meet the same identities, so overlap here does not show that two rows are equal."
    return Sheet(
        "95% interval of one run, from resampling test identities",
        [Heading(column.heading, column.group) for column in shown],
        [(row, [cell(row, column) for column in shown]) for row in results.rows],
        [note],
    )
