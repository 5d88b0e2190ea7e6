"""From a declared layout to the table's columns, whatever the groups turn out to be called."""

from collections import Counter
from dataclasses import dataclass, replace

from fairtrain.scores import (
    ALL,
    AVG,
    FEW_PAIRS,
    METRICS,
    SHARED_PROTOCOLS,
    STD,
    SUMMARIES,
    WORST,
    MetricName,
    set_apart,
)
from orchestrator.layout import EACH, Columns
from orchestrator.report.audit.rows import given_threshold, is_audit
from orchestrator.report.comparability import scoring_of
from orchestrator.report.results import Results
from orchestrator.store.records import Constraint, Objective, SearchRecord, Split

_HEADLINES = {"tar": "tar", "masked": "masked_tar", "pairs": "accuracy", "templates": "template_tar"}
_RATE_NAMES = {"allpairs": "FPR", "rates": "target FMR"}
_ERROR_RATES = ("fmr", "fnmr", "eer")
_AUDITED_GAPS = ("fmr_max_min", "fdr", "inequity_rate", "garbe")
_STAGES = {"scheduled": "at the schedule's end", "untrained": "untrained"}


@dataclass(frozen=True)
class Column:
    metric: str
    group: str
    heading: str
    """What stands over all the columns of this metric."""
    decimals: int = 2

    @property
    def kind(self) -> str:
        return MetricName.parse(self.metric).metric

    @property
    def scale(self) -> float:
        return METRICS[self.kind].scale

    @property
    def higher_is_better(self) -> bool:
        return self.group != STD and METRICS[self.kind].higher_is_better

    @property
    def name(self) -> str:
        """A short name for running text, such as `TAR Std`."""
        name = MetricName.parse(self.metric)
        group = "" if self.group == ALL else f" {self.group}"
        return f"{name.prefix}{METRICS[name.metric].label}{name.suffix}{group}"

    @property
    def key(self) -> str:
        """Its name in flat formats, where the same with ` spread` and ` n` name two further columns."""
        return f"{self.metric} {set_apart(self.group, '.* (?:spread|n)')}"

    @property
    def title(self) -> str:
        return f"{self.heading}, {self.group}"


def table_columns(results: Results) -> list[Column]:
    declared = results.layout.columns or _headline_metrics(results)
    columns = [column for block in declared for column in expand(results, block)]
    columns = list({(column.metric, column.group): column for column in columns}.values())
    titles = Counter(column.title for column in columns)
    ambiguous = {column.metric for column in columns if titles[column.title] > 1}
    return [
        replace(column, heading=f"{column.heading}, {column.metric}")
        if column.metric in ambiguous
        else column
        for column in columns
    ]


def expand(results: Results, block: Columns) -> list[Column]:
    present = results.summary.filter(split="test", metric=block.metric)["group"].unique().to_list()
    demographic = sorted(group for group in present if group not in SUMMARIES)
    asked = block.groups or (EACH, AVG, STD, ALL)
    # A set without groups has only All. A group that the user names stays, and shows as missing.
    groups = [
        group
        for name in asked
        for group in (demographic if name == EACH else [name])
        if group in present or group not in SUMMARIES
    ]
    if not groups:
        groups = [ALL] if present else [name for name in asked if name != EACH] or [ALL]
    label = heading(results, block.metric, label=block.label)
    decimals = (
        METRICS[MetricName.parse(block.metric).metric].decimals if block.decimals is None else block.decimals
    )
    return [Column(block.metric, group, label, decimals) for group in groups]


def headline(columns: list[Column]) -> list[Column]:
    """The columns that the finding speaks of: each metric's overall level, and its spread over groups."""
    chosen = []
    for metric in dict.fromkeys(column.metric for column in columns):
        own = {column.group: column for column in columns if column.metric == metric}
        first = next(iter(own.values()))
        order = (ALL, AVG, WORST) if first.kind in _ERROR_RATES else (AVG, ALL, WORST)
        level = next((own[group] for group in order if group in own), first)
        # The threshold pins the level of aFPR, so only its spread tells rows apart.
        if not (level.kind == "afpr" and STD in own):
            chosen.append(level)
        if STD in own and own[STD] not in chosen:
            chosen.append(own[STD])
    # A threshold is set to give the overall FMR, so that says least about a row.
    return sorted(chosen, key=lambda column: (column.kind, column.group) == ("fmr", ALL))


def accuracy(columns: list[Column]) -> list[Column]:
    """The column that best stands for how well people are recognised, if there is one."""
    levels = [column for column in headline(columns) if column.group != STD and column.kind != "fdr"]
    return [column for column in levels if column.higher_is_better or column.kind in ("fnmr", "eer")][:1]


def unfairness(columns: list[Column]) -> list[Column]:
    """The column that best stands for unfairness, if there is one."""
    found = [column for column in columns if column.kind == "ifpr_std"]
    found += [column for column in columns if column.group == STD]
    return (found + [column for column in columns if column.kind in _AUDITED_GAPS])[:1]


def heading(results: Results, metric: str, split: Split = "test", label: str | None = None) -> str:
    """The label, or one such as `children: TAR at FAR 1e-4 (%)`.

    A heading travels without the table's notes, so it says itself if the set cannot resolve the rate.
    """
    scoring = _, protocol, suffix = scoring_of(metric)
    rows = results.study.rows if protocol in SHARED_PROTOCOLS else []
    given = any(given_threshold(row, suffix) is not None for row in rows)
    text = label or _described(metric, results.rates(split).get(scoring, set()), given)
    notes = results.scores.filter(split=split, metric=metric)["note"]
    return f"{text}, too few pairs" if notes.str.contains(FEW_PAIRS, literal=True).any() else text


def metric_label(metric: str) -> str:
    """A metric's label with its unit."""
    return _described(metric, set(), False)


def _described(metric: str, rates: set[float | None], given: bool) -> str:
    name = MetricName.parse(metric)
    known = METRICS[name.metric]
    named = name.set and not known.label.lower().startswith(f"{name.set} ")
    text = f"{name.set}: {known.label}" if named else known.label
    # What follows from FMR and FNMR stands beside them, and repeats their rate only if it names its own.
    rated = known.protocol != "rates" or name.metric in ("fmr", "fnmr") or name.rate is not None
    if rated and given:
        text += " at each row's threshold"
    elif rated and rates and None not in rates:
        rate = " or ".join(scientific(rate) for rate in sorted(filter(None, rates))) or "0"
        text += f" at {_RATE_NAMES.get(known.protocol, 'FAR')} {rate}"
    if name.stage:
        text += f", {_STAGES[name.stage]}"
    unit = known.unit if known.unit in ("", "%") else f"×{known.unit}"
    return f"{text} ({unit})" if unit else text


def scientific(rate: float) -> str:
    mantissa, exponent = f"{rate:e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def _headline_metrics(results: Results) -> list[Columns]:
    by_set: dict[str, str] = {}
    for prefix, protocol, suffix in results.rates("test"):
        if protocol in _HEADLINES and not suffix:
            by_set.setdefault(prefix, prefix + _HEADLINES[protocol])
    if not is_audit(results):
        return [Columns(metric=metric) for metric in by_set.values()]
    return [block for prefix, metric in by_set.items() for block in _audit_columns(results, prefix, metric)]


def _audit_columns(results: Results, prefix: str, usual: str) -> list[Columns]:
    """A set's error rates by group, how unequal they are, and last the metric that it usually has."""
    asked = {protocol for own, protocol, suffix in results.rates("test") if own == prefix and not suffix}
    if "rates" not in asked:
        return [Columns(metric=usual)]
    groups = results.summary.filter(split="test", metric=f"{prefix}fmr")["group"]
    gaps = (
        (*_AUDITED_GAPS, *["fpr_ratio"] * ("allpairs" in asked))
        if len(set(groups) - set(SUMMARIES)) > 1
        else ()
    )
    return [
        *(Columns(metric=prefix + metric, groups=(EACH, ALL)) for metric in ("fmr", "fnmr")),
        *(Columns(metric=prefix + metric, groups=(ALL,)) for metric in ("eer", *gaps)),
        Columns(metric=usual, groups=(ALL,) if "tar" in asked else None),
    ]


def column_of(results: Results, metric: str, group: str | None = None) -> Column:
    """A column that the table need not have. The default group is the one that stands for the set."""
    return expand(results, Columns(metric=metric, groups=(group,) if group else (AVG, ALL)))[0]


def goal_columns(results: Results, search: SearchRecord) -> list[Column]:
    """What a search measures: its objectives, and then any further metrics that it constrains."""
    goals: list[Objective | Constraint] = [*search.objectives, *search.constraints]
    return list(
        dict.fromkeys(Column(g.metric, g.group, heading(results, g.metric, "validation")) for g in goals)
    )
