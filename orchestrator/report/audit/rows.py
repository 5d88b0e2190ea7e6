"""How each row decides whether a pair matches, and what a finished model is given."""

from collections import defaultdict
from typing import Any

from fairtrain.scores import ALPHA
from orchestrator.report.comparability import Scoring
from orchestrator.report.results import Results
from orchestrator.report.sheet import listing
from orchestrator.store.records import RowRecord

_REMEDIES = {"group_thresholds": "a threshold for each group", "faircal": "FairCal"}


def is_audit(results: Results) -> bool:
    """Whether the study is about finished models or about thresholds, so that error rates lead its table."""
    rows = results.study.rows
    return any(map(is_deployed, rows)) or (bool(rows) and results.finished >= set(results.rows))


def rate_scorings(results: Results) -> list[Scoring]:
    """The test sets, rates and stages at which error rates were asked for."""
    return [scoring for scoring in results.rates("test") if scoring[1] == "rates"]


def set_name(scoring: Scoring) -> str:
    return scoring[0].removesuffix("/") or "test"


def _eval(row: RowRecord) -> dict[str, Any]:
    return row.settings.get("eval", {})


def is_deployed(row: RowRecord) -> bool:
    """Whether anything about its decisions comes from outside the test set."""
    return bool(_eval(row).get("remedy")) or _eval(row).get("threshold") not in (None, "test")


def given_threshold(row: RowRecord, suffix: str = "") -> float | None:
    """A rate in a metric's name replaces it."""
    threshold = _eval(row).get("threshold")
    return None if isinstance(threshold, str) or suffix.startswith("@") else threshold


def threshold_origin(row: RowRecord, suffix: str = "") -> str:
    """Words that follow "the threshold is"."""
    remedy, threshold = _eval(row).get("remedy"), _eval(row).get("threshold")
    if given_threshold(row, suffix) is not None:
        return "given"
    people = "validation" if threshold == "validation" or (remedy and threshold is None) else "test"
    return f"set on the {people} people" + (f", with {_REMEDIES[remedy]}" if remedy else "")


def threshold_notes(results: Results) -> list[str]:
    rows: dict[str, list[str]] = defaultdict(list)
    for row in results.study.rows:
        if is_deployed(row):
            given = given_threshold(row)
            rows[
                f"The threshold is {threshold_origin(row) if given is None else f'given as {given:g}'}"
            ].append(row.name)
        if (alpha := _eval(row).get("alpha", ALPHA)) != ALPHA:
            rows[f"False matches have the weight {alpha:g} in FDR, the inequity rate and GARBE"].append(
                row.name
            )
    notes = [f"{how}: {listing(names, separator='; ')}." for how, names in rows.items()]
    if any(map(is_deployed, results.study.rows)):
        notes.append("FMR under All is the rate that a row's threshold really gives on the test people.")
    return notes


def input_notes(results: Results) -> list[str]:
    """A wrong colour order or scaling lowers every score without any error, so they are always shown."""
    rows: dict[str, list[str]] = defaultdict(list)
    for row in results.study.rows:
        model = row.settings.get("model", {})
        if row.name in results.finished and model.get("channels") and model.get("pixel_range"):
            size, (black, white) = model["input_size"], model["pixel_range"]
            rows[f"{size} × {size} pixels, {model['channels'].upper()}, from {black:g} to {white:g}"].append(
                row.name
            )
    return [f"Input of {listing(names, separator='; ')}: {facts}." for facts, names in rows.items()]
