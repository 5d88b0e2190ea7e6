"""The report's opening: which groups the first row falsely matches and falsely rejects most often."""

import math

from fairtrain.intervals import TAIL, Estimates, group_difference
from fairtrain.scores import ALL, SUMMARIES
from orchestrator.report.audit.rows import rate_scorings, set_name
from orchestrator.report.comparability import Scoring
from orchestrator.report.resampling import row_estimates
from orchestrator.report.results import Results

MOST_SETS = 4


def who_is_wronged(results: Results) -> list[str]:
    """A paragraph for each test set, at the first rate that it was scored with."""
    by_set: dict[str, Scoring] = {}
    for scoring in sorted(rate_scorings(results), key=lambda scoring: ":" in scoring[2]):
        by_set.setdefault(scoring[0], scoring)
    paragraphs = [_paragraph(results, scoring) for scoring in list(by_set.values())[:MOST_SETS]]
    return list(filter(None, paragraphs))


def _paragraph(results: Results, scoring: Scoring) -> str:
    row, name = results.rows[0], set_name(scoring)
    estimates = row_estimates(results, row, scoring)
    if not {("fmr", ALL), ("fnmr", ALL)} <= estimates.keys():
        return ""
    generated = any(data.generated for data in results.study.data if data.name == name)
    where = "the test set" if name == "test" else f'the set "{name}"'
    stage = f" ({scoring[2].partition(':')[2]})" if ":" in scoring[2] else ""
    overall = (
        f"On {where}{' of generated faces' * generated}, {row}{stage} falsely matches "
        f"{_share('fmr', estimates['fmr', ALL].value or 0)} pairs of different people, and falsely rejects "
        f"{_share('fnmr', estimates['fnmr', ALL].value or 0)} pairs of the same person."
    )
    return " ".join(filter(None, [overall, _gap(estimates, "fmr"), _gap(estimates, "fnmr")]))


def _gap(estimates: Estimates, metric: str) -> str:
    rates = {
        group: each.value or 0.0
        for (name, group), each in estimates.items()
        if name == metric and group not in SUMMARIES
    }
    if len(rates) < 2:
        return ""
    errors = "False matches" if metric == "fmr" else "False rejections"
    most, least = max(rates, key=rates.__getitem__), min(rates, key=rates.__getitem__)
    if rates[most] == rates[least]:
        return f"{errors} are equally common within every group." if rates[most] else ""
    # The two were picked for being furthest apart, so the interval must hold for all pairs of groups at once.
    low, _ = group_difference(
        estimates[metric, most], estimates[metric, least], TAIL / math.comb(len(rates), 2)
    )
    if low is None:
        verdict = "This set cannot say whether that gap is more than chance."
    else:
        verdict = (
            "That gap is more than chance."
            if low > 0
            else "With these test people, that gap could be chance."
        )
    high, other = (
        _share(metric, rates[group]).removesuffix(" the").removesuffix(" of") for group in (most, least)
    )
    times = (
        f", or {rates[most] / rates[least]:.1f} times as often"
        if rates[most] >= 1.05 * rates[least] > 0
        else ""
    )
    return (
        f'{errors} are most common within the group "{most}": {high}, '
        f'against {other} within "{least}"{times}. {verdict}'
    )


def _share(metric: str, rate: float) -> str:
    """Words that come before "pairs"."""
    if rate == 0:
        return "none of the"
    if metric == "fmr" and rate <= 0.2:
        return f"1 in {float(f'{1 / rate:.2g}'):,.0f}"
    return f"{100 * rate:.1f}% of" if rate >= 0.01 else f"{100 * rate:.2g}% of"
