"""What the protocols measure, and how a metric is named. Light enough for any command to import."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from fairtrain.errors import suggest

AVG, STD, ALL, WORST = "Avg", "Std", "All", "Worst"
SUMMARIES = (AVG, STD, WORST, ALL)
STAGES = ("scheduled", "untrained")
RATED_PROTOCOLS = ("tar", "masked", "allpairs", "rates", "templates")
SHARED_PROTOCOLS = ("allpairs", "rates")
"""Those that judge all groups at one threshold, by `eval.fpr`, `eval.threshold` and `eval.remedy`."""
Remedy = Literal["group_thresholds", "faircal"]
ALPHA, CLUSTERS = 0.5, 100
"""The usual weight of false matches in FDR, the inequity rate and GARBE, and FairCal's number of clusters."""
CHANCE_DEVIATIONS = 3
"""A network recognises people if it beats chance by this many standard errors."""
FEW_PAIRS = "Too few impostor pairs"
"""The words by which a score's note says that the set cannot resolve the rate."""


@dataclass(frozen=True)
class Score:
    """One measurement. Rates are fractions, and an undefined value is None with the reason in `note`."""

    metric: str
    group: str
    value: float | None
    note: str = ""
    low: float | None = None
    """With `high`, the 95% interval from resampling the set's identities."""
    high: float | None = None


@dataclass(frozen=True)
class Metric:
    """How a metric is computed and printed."""

    label: str
    protocol: str
    higher_is_better: bool
    ddof: int
    """Of its Std over groups, as in the paper that reports it."""
    scale: float
    """What a value is multiplied by for printing."""
    unit: str
    summary_group: str
    """The group that stands for the whole set."""
    decimals: int = 2
    """Digits after the point, in a table."""
    is_count: bool = False
    """A count has a value for each group and for All, and no summaries."""


METRICS = {
    "tar": Metric("TAR", "tar", True, 0, 100, "%", AVG),
    "far": Metric("FAR", "tar", False, 0, 1e5, "1e-5", ALL),
    "masked_tar": Metric("Masked TAR", "masked", True, 0, 100, "%", ALL),
    "atpr": Metric("aTPR", "allpairs", True, 1, 100, "%", AVG),
    "afpr": Metric("aFPR", "allpairs", False, 1, 1e5, "1e-5", AVG),
    "ifpr_std": Metric("iFPR-std", "allpairs", False, 0, 1e5, "1e-5", ALL),
    "fpr_ratio": Metric("FPR ratio", "allpairs", False, 0, 1, "", ALL),
    "threshold": Metric("Threshold", "allpairs", False, 0, 1, "", ALL),
    "fmr": Metric("FMR", "rates", False, 0, 1e5, "1e-5", AVG),
    "fnmr": Metric("FNMR", "rates", False, 0, 100, "%", AVG),
    "eer": Metric("EER", "rates", False, 0, 100, "%", AVG),
    "false_matches": Metric("False matches", "rates", False, 0, 1, "", ALL, 0, True),
    "false_non_matches": Metric("False non-matches", "rates", False, 0, 1, "", ALL, 0, True),
    "fmr_range": Metric("FMR range", "rates", False, 0, 1e5, "1e-5", ALL),
    "fmr_max_min": Metric("FMR max/min", "rates", False, 0, 1, "", ALL),
    "fmr_max_geomean": Metric("FMR max/geomean", "rates", False, 0, 1, "", ALL),
    "fmr_gini": Metric("FMR Gini", "rates", False, 0, 1, "", ALL, 3),
    "fnmr_range": Metric("FNMR range", "rates", False, 0, 100, "%", ALL),
    "fnmr_max_min": Metric("FNMR max/min", "rates", False, 0, 1, "", ALL),
    "fnmr_max_geomean": Metric("FNMR max/geomean", "rates", False, 0, 1, "", ALL),
    "fnmr_gini": Metric("FNMR Gini", "rates", False, 0, 1, "", ALL, 3),
    "fdr": Metric("FDR", "rates", True, 0, 1, "", ALL, 4),
    "inequity_rate": Metric("Inequity rate", "rates", False, 0, 1, "", ALL),
    "garbe": Metric("GARBE", "rates", False, 0, 1, "", ALL, 3),
    "intra": Metric("Intra-identity similarity", "similarity", True, 1, 1, "", AVG),
    "inter": Metric("Inter-identity similarity", "similarity", False, 1, 1, "", AVG),
    "accuracy": Metric("Accuracy", "pairs", True, 1, 100, "%", AVG),
    "accuracy_fine": Metric("Accuracy", "pairs_fine", True, 1, 100, "%", AVG),
    "template_tar": Metric("Template TAR", "templates", True, 0, 100, "%", ALL),
}


def group_label(name: str) -> str:
    """A demographic group's name in scores, kept apart from the summaries' names."""
    return set_apart(name, "|".join(SUMMARIES))


def set_apart(group: str, reserved: str) -> str:
    """The name, with ` (group)` added if it matches the pattern `reserved`. No two names get the same.

    For that, a name that looks as if it had been set apart already is set apart again.
    """
    return f"{group} (group)" if re.fullmatch(rf"(?:{reserved})(?: \(group\))*", group, re.DOTALL) else group


def summarise(values_by_group: Mapping[str, float | None], ddof: int) -> tuple[float | None, float | None]:
    """Avg and Std over the groups that have a value. Std needs two of them."""
    values = [value for value in values_by_group.values() if value is not None]
    if len(values) < 2:
        return (values[0] if values else None), None
    mean = math.fsum(values) / len(values)
    return mean, math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (len(values) - ddof))


@dataclass(frozen=True)
class MetricName:
    """A metric's full name, `[set/]metric[@rate][:stage]`, such as `children/tar@1e-4`."""

    metric: str
    set: str | None = None
    rate: float | None = None
    stage: str | None = None

    @classmethod
    def parse(cls, text: str) -> "MetricName":
        match = re.fullmatch(r"(?:([^/]+)/)?([^/@:]+)(?:@([^:]+))?(?::(.+))?", text.strip())
        if match is None:
            raise ValueError(f'"{text}" is not a metric name. Write it as in "tar" or "children/tar@1e-4".')
        set_name, metric, rate, stage = match.groups()
        if metric not in METRICS:
            raise ValueError(f'"{metric}" is not a known metric. {suggest(metric, METRICS)}')
        if stage is not None and stage not in STAGES:
            raise ValueError(f'"{stage}" in "{text}" is not a stage of training. {suggest(stage, STAGES)}')
        if rate is not None and METRICS[metric].protocol not in RATED_PROTOCOLS:
            raise ValueError(f'{metric} is not measured at a rate. Remove "@{rate}".')
        return cls(metric, set_name, None if rate is None else _parse_rate(rate, text), stage)

    @property
    def prefix(self) -> str:
        return f"{self.set}/" if self.set else ""

    @property
    def suffix(self) -> str:
        return ("" if self.rate is None else f"@{self.rate!r}") + (f":{self.stage}" if self.stage else "")

    def __str__(self) -> str:
        return self.prefix + self.metric + self.suffix


def _parse_rate(rate: str, name: str) -> float:
    try:
        value = float(rate)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1:
        raise ValueError(f'The rate in "{name}" must be at least 0 and below 1, such as 1e-4.')
    return value
