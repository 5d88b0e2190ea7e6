"""How often the 95% intervals over identities hold the true value, on simulated people."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from benchmarks.timing import arguments
from fairtrain.evaluation import People, all_pairs, error_rates, tar_at_far
from fairtrain.intervals import Estimate, Interval, difference, group_difference, unpack
from fairtrain.scores import ALL, METRICS, STD, SUMMARIES

GROUPS, WIDTH = 4, 24
Key = tuple[str, str, str]
"""What is estimated (a value, or a difference between rows or groups), its metric and its group."""


@dataclass(frozen=True)
class Population:
    noise: tuple[float, ...]
    crowding: tuple[float, ...]
    """How alike each group's people look."""


EQUAL = Population((0.7,) * 4, (2,) * 4)
UNEQUAL = Population((0.6, 0.65, 0.7, 0.7), (0, 1, 2, 3))


def draw(random: np.random.Generator, identities: int, population: Population) -> list[People]:
    """The same people as two related networks see them. The second is a little worse.

    People differ in number of images, in steadiness, and in how typical of their group they are.
    """
    group = np.repeat(np.arange(GROUPS), identities)
    labels = np.repeat(np.arange(len(group)), random.integers(2, 7, len(group)))
    typical = (
        np.eye(WIDTH)[group]
        * (np.take(population.crowding, group) * random.uniform(0, 2, len(group)))[:, None]
    )
    spread = np.take(population.noise, group) * random.uniform(0.6, 1.4, len(group))

    def related(rows: int) -> np.ndarray:
        first, own = random.normal(size=(2, rows, WIDTH))
        return np.stack([first, 0.9 * first + np.sqrt(1 - 0.9**2) * own])

    centres, noise = typical + related(len(group)), spread[labels, None] * related(len(labels))
    images = centres[:, labels] + np.array([1, 1.1])[:, None, None] * noise
    return [People.of(each, labels, group[labels]) for each in images]


def measure(
    rows: list[People], rate: float, intervals: bool, threshold: float | None, every_protocol: bool
) -> dict[Key, tuple[float, Interval]]:
    """The first network's values, and the differences as a report finds them: from the stored arrays."""
    found: dict[Key, tuple[float, Interval]] = {}
    values, estimates = [{}, {}], [{}, {}]
    for people, own_values, own_estimates in zip(rows, values, estimates, strict=True):
        results = [error_rates(people, rate, intervals, threshold)]
        if every_protocol:
            results += [all_pairs(people, rate, intervals), tar_at_far(people, rate, intervals)]
        for result in results:
            own_values |= {
                (each.metric, each.group): each for each in result.scores if each.value is not None
            }
            own_estimates |= unpack(result.arrays)
    first, second = (defaultdict(lambda: Estimate(None), each) for each in estimates)
    for key, score in values[0].items():
        found["value", *key] = score.value, (score.low, score.high)
        if key in values[1]:
            found["rows", *key] = values[1][key].value - score.value, difference(second[key], first[key])
    for metric in ("fmr", "fnmr"):
        for one, other in combinations([(metric, name) for name in rows[0].group_names], 2):
            gap = values[0][one].value - values[0][other].value
            found["groups", metric, one[1] + other[1]] = gap, group_difference(first[one], first[other])
    return found


def coverage(
    population: Population,
    identities: int,
    rate: float,
    sets: int,
    threshold: float | None = None,
    every_protocol: bool = True,
    large: tuple[int, int] = (1000, 12),
) -> dict[Key, float]:
    """The share of intervals that held the truth, which is the mean over `large` sets (size, number).

    All groups, or all pairs of them, are pooled as `group`.
    """
    random, seen = np.random.default_rng(0), defaultdict(list)
    for _ in range(large[1]):
        for key, (value, _) in measure(
            draw(random, large[0], population), rate, False, threshold, every_protocol
        ).items():
            seen[key].append(value)
    truth = {key: float(np.mean(values)) for key, values in seen.items()}
    if population is EQUAL:
        truth = {key: _without_gaps(key, truth) for key in truth}
    small = [
        measure(draw(random, identities, population), rate, True, threshold, every_protocol)
        for _ in range(sets)
    ]
    for key in truth:
        if key[1] == "ifpr_std":  # it shrinks as a set grows, so its truth is its mean over sets of this size
            truth[key] = float(np.mean([each[key][0] for each in small]))
    held = defaultdict(list)
    for found in small:
        for (kind, metric, group), (_, (low, high)) in found.items():
            # The rate pins the overall FMR, which leaves nothing to estimate.
            if low is not None and not (threshold is None and (metric, group) == ("fmr", ALL)):
                key = kind, metric, group if group in SUMMARIES else "group"
                held[key].append(low <= truth[kind, metric, group] <= high)
    return {key: float(np.mean(hits)) for key, hits in held.items()}


def _without_gaps(key: Key, truth: dict[Key, float]) -> float:
    """The truth where groups are equal. Even a large set shows gaps by chance."""
    kind, metric, group = key
    is_ratio = metric.endswith(("ratio", "max_min", "max_geomean", "inequity_rate", "fdr"))
    if is_ratio:
        return float(kind == "value")
    if kind == "groups" or group == STD or metric.endswith(("range", "gini", "garbe")):
        return 0.0
    return truth[key] if group == ALL or METRICS[metric].is_count else truth[kind, metric, "Avg"]


def main() -> None:
    quick = arguments(__doc__).quick
    sets, large = (5, (100, 2)) if quick else (600, (1000, 12))
    cases = {f"{size} a group": (UNEQUAL, size, 1e-2, sets) for size in (20, 50, 200)}
    cases |= {"50, equal groups": (EQUAL, 50, 1e-2, sets), "200, rate 1e-3": (UNEQUAL, 200, 1e-3, sets)}
    cases |= {"50, given threshold": (UNEQUAL, 50, 1e-2, sets, 0.5, False)}
    columns = [coverage(*case, large=large) for case in cases.values()]
    print("| Of | Metric |", *(f"{name} |" for name in cases))
    for key in sorted({key: None for column in columns for key in column}, key=lambda key: key[0]):
        cells = (f"{100 * column[key]:.1f} |" if key in column else "|" for column in columns)
        print(f"| {key[0]} | `{key[1]}` {key[2]} |", *cells)


if __name__ == "__main__":
    main()
