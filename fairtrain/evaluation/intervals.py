"""95% intervals from resampling a test set's identities within their groups."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

RESAMPLES = 1000
MIN_IDENTITIES = 5
TAIL = 0.025
_BLOCK = 1 << 21

Interval = tuple[float, float] | tuple[None, None]


def resampled_sums(group: np.ndarray, *columns: np.ndarray, stream: int = 0) -> list[np.ndarray]:
    """For each array with a row per identity, its sum over each resample's identities.

    The draws depend only on the groups and `stream`, so all runs on one set share them.
    """
    generator = np.random.default_rng(stream)
    table = np.hstack([column.reshape(len(group), -1) for column in columns], dtype=float)
    sums = np.zeros((RESAMPLES, table.shape[1]))
    for code in np.unique(group):
        members = table[group == code]
        size = len(members)
        # Drawing one fewer than there are makes the variance unbiased (Rao and Wu's bootstrap).
        drawn, step = max(size - 1, 1), max(_BLOCK // size, 1)
        for block in np.split(sums, range(step, RESAMPLES, step)):
            picks = generator.integers(size, size=(len(block), drawn)) + size * np.arange(len(block))[:, None]
            times = np.bincount(picks.ravel(), minlength=len(block) * size).reshape(-1, size)
            block += (times * (size / drawn)) @ members
    parts = np.split(sums, np.cumsum([column[0].size for column in columns])[:-1], axis=1)
    return [part.reshape(RESAMPLES, *column.shape[1:]) for part, column in zip(parts, columns, strict=True)]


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

    @classmethod
    def spoiled(cls, reason: str) -> "Estimate":
        return cls(None, reason, degenerate=True)

    @property
    def has_interval(self) -> bool:
        return self.value is not None and self.draws is not None and self.identities >= MIN_IDENTITIES

    @property
    def errors(self) -> np.ndarray:
        """How far each resample is from their mean. A resample in which it is undefined counts as 0."""
        assert self.draws is not None
        return np.nan_to_num(self.draws - np.nanmean(self.draws))

    def interval(self, tail: float = TAIL) -> Interval:
        if self.value is None or not self.has_interval:
            return None, None
        # Student's quantile by its expansion in 1/n, which spares every worker the import of scipy.
        z, freedom = NormalDist().inv_cdf(1 - tail), self.identities - 1
        t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
        value, error = self.value, float(self.errors.std())
        if not self.proportion:
            return value - t * error, value + t * error
        # Wilson's interval, for as many independent trials as would give this error.
        trials = value * (1 - value) / error**2 if 0 < value < 1 and error > 1e-12 else self.identities
        pull = t**2 / trials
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
    tried = np.union1d(np.linspace(max(seen - noise, 0), seen + noise, 48), [seen])
    results = spread(tried[:, None, None] * (gaps / spread(gaps)) + errors_BG)
    slack = np.quantile(np.abs(results - tried[:, None]), 1 - 2 * TAIL, axis=1) - np.abs(seen - tried)
    first, last = np.flatnonzero(slack >= 0)[[0, -1]]
    # Each end lies where the slack crosses zero, between the outermost spread kept and its neighbour.
    ends = ([max(first - 1, 0), first], [min(last + 1, len(tried) - 1), last])
    low, high = (float(np.interp(0, slack[end], tried[end])) for end in ends)
    return low, high
