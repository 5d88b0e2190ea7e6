"""What the differences between rows amount to: a sentence, and the tables behind it."""

import polars as pl

from orchestrator.report.columns import Column, headline, unfairness
from orchestrator.report.results import Results
from orchestrator.report.sheet import MISSING, Cell, Heading, Sheet, counted, listing, number
from orchestrator.report.statistics import ALPHA, POWER

UNLIKE = "scored on another test set or at another rate"
_MOST_SEEDS = 100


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
    tested = [(column, differences_in(results, column).drop_nulls("p_holm")) for column in leading]
    tested = [(column, frame) for column, frame in tested if len(frame)]
    if not tested:
        return f"{where}, no difference from {first} can be tested: that takes two finished seeds that vary."
    clauses = [_clause(column, frame) for column, frame in tested]
    if apart := unlike_rows(results, leading):
        clauses.append(f"this leaves out {counted(len(apart), 'row')} {UNLIKE}")
    return f"{where}, compared with {first}, {'; '.join(clauses)}."


def _clause(column: Column, tested: pl.DataFrame) -> str:
    resolved = tested.filter(pl.col("p_holm") < ALPHA)
    if resolved.is_empty():
        return f"no difference in {column.name} is resolved with {counted(max(tested['n']), 'seed')}"
    changes = []
    for word, side in (("higher", pl.col("mean") > 0), ("lower", pl.col("mean") < 0)):
        rows = resolved.filter(side).select("row", "mean").rows()
        if rows:
            sizes = [f"{row} ({number(mean, column.scale, column.decimals, '+')})" for row, mean in rows]
            changes.append(f"{word} for {listing(sizes, 3)}")
    rest = len(tested) - len(resolved)
    unresolved = f", and unresolved for {counted(rest, 'other row')}" if rest else ""
    return f"{column.name} is {' and '.join(changes)}{unresolved}"


def difference_sheets(results: Results, columns: list[Column]) -> list[Sheet]:
    headings = [Heading("", label) for label in ("n", "Difference", "95% interval", "p", "Holm p", "Verdict")]
    sheets = []
    for column in headline(columns):
        lines = []
        for d in differences_in(results, column).iter_rows(named=True):
            mean, low, high = (
                number(d[key], column.scale, column.decimals, "+") for key in ("mean", "low", "high")
            )
            interval = MISSING if d["low"] is None else f"{low} to {high}"
            texts = str(d["n"]), mean, interval, _p(d["p"]), _p(d["p_holm"])
            verdict = _verdict(column, d["n"], d["mean"], d["p_holm"], d["seeds_needed"])
            lines.append((d["row"], [Cell(text) for text in (*texts, verdict)]))
        if lines:
            sheets.append(Sheet(f"{column.title}: each row minus {results.rows[0]}", headings, lines))
    return sheets


DIFFERENCES_METHOD = (
    "Differences are paired by seed. Intervals are Student's t and are not corrected. Holm's family is the "
    f"rows of one column. Seeds needed are a total, for {POWER:.0%} power if the true difference and its "
    "spread are those seen, which few seeds estimate poorly."
)


def _p(value: float | None) -> str:
    return "< 0.001" if value is not None and value < 0.001 else number(value, decimals=3)


def _verdict(column: Column, n: int, mean: float, p_holm: float | None, seeds: int | None) -> str:
    if p_holm is None:
        return "needs two seeds" if n < 2 else "untestable: the same in every seed"
    if p_holm < ALPHA:
        return "better" if (mean > 0) == column.higher_is_better else "worse"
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
    if not unlike_rows(results, shown):
        note += " All rows meet the same identities, so overlap here does not show that two rows are equal."
    return Sheet(
        "95% interval of one run, from resampling test identities",
        [Heading(column.heading, column.group) for column in shown],
        [(row, [cell(row, column) for column in shown]) for row in results.rows],
        [note],
    )
