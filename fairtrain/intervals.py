"""95% intervals from a value's resamples, alone or against another's. Reports use it, so it needs no torch.

Resampling identities counts the chance that is peculiar to a pair of them twice, once for each. So a value
comes with `RESAMPLES` draws and then `EXCESS` more, which vary by that second count alone. Their variance is
taken off. All formulas run over both kinds at once, and so does a difference between two values.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fairtrain.scores import SUMMARIES

RESAMPLES, EXCESS = 1000, 250
DRAWS = RESAMPLES + EXCESS
MIN_IDENTITIES = 15
"""With fewer, simulated intervals held the truth too seldom."""
TAIL = 0.025
_BEND = 0.4  # chosen by simulation; see benchmarks/coverage.py
_ROUNDING = 0.02

Interval = tuple[float, float] | tuple[None, None]
Estimates = dict[tuple[str, str], "Estimate"]
"""By metric and group."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value, or the reason that there is none, with its value in each resample."""

    value: float | None
    note: str = ""
    draws: np.ndarray | None = None
    identities: int = 0
    """How many identities it rests on."""
    proportion: bool = True
    degenerate: bool = False
    """Whether the embeddings, and not the set, are why there is no value. No summary may leave it out."""
    trials: int = 0
    """For a proportion that no resample moves, the independent trials behind it, if not the identities."""
    ends: Interval | None = None
    """Its interval, where that does not follow from the draws' variance."""

    @classmethod
    def spoiled(cls, reason: str) -> "Estimate":
        return cls(None, reason, degenerate=True)

    @property
    def has_interval(self) -> bool:
        return self.value is not None and self.draws is not None and self.identities >= MIN_IDENTITIES

    @cached_property
    def deviations(self) -> np.ndarray:
        """How far each draw is from the mean of its kind. One in which it is undefined counts as 0."""
        assert self.draws is not None
        kinds = np.split(np.where(np.isfinite(self.draws), self.draws, np.nan), [RESAMPLES])
        return np.concatenate([np.nan_to_num(kind - np.nanmean(kind)) for kind in kinds])

    @cached_property
    def errors(self) -> np.ndarray:
        """The resamples' deviations, shrunk to the variance that is left without the excess."""
        resamples, excess = np.split(self.deviations, [RESAMPLES])
        variance = resamples.var()
        return resamples * math.sqrt(max(1 - excess.var() / variance, 0.5)) if variance else resamples

    def interval(self, tail: float = TAIL) -> Interval:
        if self.value is None or not self.has_interval:
            return None, None
        if self.ends is not None:
            return self.ends
        value, error, t = self.value, float(self.errors.std()), self._quantile(tail)
        # A few people make most errors. A set that happens to lack them shows a low rate and a low variance
        # together, so the interval reaches further on the side to which the resamples are skewed.
        bend = _BEND * _skewness(self.deviations[:RESAMPLES])
        below, above = (error * t * _growth(max(side * bend, 0) * t) for side in (-1, 1))
        if not self.proportion:
            return value - below, value + above
        if not (0 < value < 1 and error > 1e-12):
            return wilson(value, self.trials or self.identities, _student(tail, self.identities - 1))
        low, high = wilson(value, value * (1 - value) / error**2, t)
        if bend > 0:
            return low, min(max(high, value + above), 1.0)
        return max(min(low, value - below), 0.0), high

    @property
    def student_errors(self) -> np.ndarray:
        """The errors, widened as Student's quantile widens an interval."""
        return self.errors * self._quantile(TAIL) / NormalDist().inv_cdf(1 - TAIL)

    def _quantile(self, tail: float) -> float:
        # Error rates have heavy tails, so their variance is known about as well as from half the people.
        return _student(tail, (self.identities - 1) / (2 if self.proportion else 1))


def _skewness(deviations: np.ndarray) -> float:
    spread = deviations.std()
    return float(np.clip(np.mean((deviations / spread) ** 3), -2, 2)) if spread > 1e-12 else 0.0


def _growth(exponent: float) -> float:
    return math.expm1(exponent) / exponent if exponent else 1.0


def _student(tail: float, freedom: float) -> float:
    """Student's quantile by its expansion in 1/n, which spares every worker the import of scipy."""
    z = NormalDist().inv_cdf(1 - tail)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def wilson(
    value: float, trials: float, quantile: float = NormalDist().inv_cdf(1 - TAIL)
) -> tuple[float, float]:
    """Wilson's interval for a proportion of that many independent trials."""
    pull = quantile**2 / trials
    half = math.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = ((value + pull / 2 + sign * half) / (1 + pull) for sign in (-1, 1))
    return min(max(low, 0.0), value), max(min(high, 1.0), value)


def spread_interval(
    values_G: np.ndarray, errors_BG: np.ndarray, spread: Callable[[np.ndarray], np.ndarray]
) -> tuple[float, float]:
    """An interval for a spread between groups, such as Std, that can reach zero.

    Noise only ever adds to a spread, so the resamples' own percentiles would show a gap where there is none.
    Instead each true spread is tried, by scaling the gaps seen and adding the resamples' errors to them, and
    is kept if 95% of the results would be at least as near to it as the spread seen is.
    """
    seen, noise = float(spread(values_G)), float(np.quantile(spread(errors_BG), 0.999))
    gaps = values_G - values_G.mean() if seen > 1e-12 else np.linspace(-1, 1, len(values_G))
    tried = np.union1d(np.linspace(max(seen - noise, 0), seen + noise, 24), [seen])
    # With the groups outermost in memory, a reduction over them is many times faster.
    results_GSB = (gaps / spread(gaps))[:, None, None] * tried[:, None] + errors_BG.T.copy()[:, None]
    misses = np.abs(spread(np.moveaxis(results_GSB, 0, -1)) - tried[:, None])
    slack = np.quantile(misses, 1 - 2 * TAIL, axis=1) - np.abs(seen - tried)
    first, last = np.flatnonzero(slack >= 0)[[0, -1]]
    # Each end lies where the slack crosses zero, between the outermost spread kept and its neighbour.
    ends = ([max(first - 1, 0), first], [min(last + 1, len(tried) - 1), last])
    low, high = (float(np.interp(0, slack[end], tried[end])) for end in ends)
    return low, high


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of several networks' values on the same people, such as a row's seeds."""
    values = [each.value for each in estimates if each.value is not None]
    if not all(each.has_interval for each in estimates):
        return Estimate(float(np.mean(values)) if len(values) == len(estimates) else None)
    draws = np.mean([each.draws for each in estimates if each.draws is not None], axis=0)
    return replace(estimates[0], value=float(np.mean(values)), draws=draws, ends=None)


def difference(one: Estimate, other: Estimate, tail: float = TAIL) -> Interval:
    """The interval of one network's value minus another's, on the same people in each resample."""
    if one.value is None or other.value is None or not (one.has_interval and other.has_interval):
        return None, None
    gap = Estimate(
        one.value - other.value,
        draws=one.deviations - other.deviations,
        identities=min(one.identities, other.identities),
        proportion=False,
    )
    # One network in two formats makes the same decisions, and its scores differ in their last bits.
    if one.value == other.value and gap.errors.std() <= _ROUNDING * one.errors.std():
        return 0.0, 0.0
    return gap.interval(tail)


def group_difference(one: Estimate, other: Estimate, tail: float = TAIL) -> Interval:
    """The interval of one group's rate minus another's, at the threshold that they share in each resample.

    Small rates have lopsided intervals, so the two are joined end by end (Zou and Donner 2008).
    """
    (low, high), (other_low, other_high) = one.interval(tail), other.interval(tail)
    if one.value is None or other.value is None or low is None or other_low is None:
        return None, None
    assert high is not None and other_high is not None
    scale = one.errors.std() * other.errors.std()
    correlation = float(np.mean(one.errors * other.errors) / scale) if scale else 0.0

    def joined(a: float, b: float) -> float:
        return math.sqrt(max(a**2 + b**2 - 2 * correlation * a * b, 0))

    gap = one.value - other.value
    return gap - joined(one.value - low, other_high - other.value), gap + joined(
        high - one.value, other.value - other_low
    )


class Gap(NamedTuple):
    """One group's rate minus another's."""

    metric: str
    group: str
    other: str
    difference: float
    low: float
    high: float


def group_differences(estimates: Estimates) -> Iterator[Gap]:
    """For FMR and FNMR, each two groups that have intervals. No interval is corrected for the others."""
    for metric in ("fmr", "fnmr"):
        own = {
            group: each
            for (name, group), each in estimates.items()
            if name == metric and group not in SUMMARIES
        }
        for (group, one), (name, other) in combinations(own.items(), 2):
            low, high = group_difference(one, other)
            if one.value is not None and other.value is not None and low is not None and high is not None:
                yield Gap(metric, group, name, one.value - other.value, low, high)


def pack(estimates: Estimates) -> dict[str, np.ndarray]:
    """The estimates that have an interval, as arrays of 2.5 kB for each. They hold sums over people only."""
    kept = {key: each for key, each in estimates.items() if each.has_interval}
    if not kept:
        return {}
    deviations = np.stack([each.deviations for each in kept.values()])
    scales = np.abs(deviations).max(1).clip(1e-300)
    facts = [(each.value, each.identities, each.proportion, each.trials) for each in kept.values()]
    return {
        "resampled": (deviations / scales[:, None]).astype(np.float16),
        "resampled_names": np.array(list(kept), str),
        "resampled_facts": np.column_stack([scales, np.array(facts, float)]),
    }


def unpack(arrays: Mapping[str, np.ndarray]) -> Estimates:
    """What `pack` made. A result from before it, or without intervals, has nothing."""
    if "resampled" not in arrays:
        return {}
    lines = zip(
        arrays["resampled_names"].tolist(),
        arrays["resampled_facts"].tolist(),
        arrays["resampled"],
        strict=True,
    )
    return {
        (metric, group): Estimate(
            value, "", draws.astype(float) * scale, int(identities), bool(proportion), trials=int(trials)
        )
        for (metric, group), (scale, value, identities, proportion, trials), draws in lines
    }


def divide(top: np.ndarray, bottom: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    result = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), otherwise, float)
    return np.divide(top, bottom, out=result, where=bottom != 0)
