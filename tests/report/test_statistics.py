import numpy as np
import polars as pl
import pytest
from scipy import stats

from orchestrator.report.statistics import ALPHA, POWER, paired_differences


def differences(values):
    """`values[row, seed, group]`, with NaN where undefined. Row 0 is the baseline."""
    rows, seeds, groups = np.indices(values.shape).reshape(3, -1)
    frame = pl.DataFrame(
        {"row": rows, "seed": seeds, "group": groups, "value": values.ravel()}, nan_to_null=True
    )
    frame = frame.cast({"row": pl.String, "group": pl.String})
    return paired_differences(frame.with_columns(split=pl.lit("test"), metric=pl.lit("tar")), "0")


def test_intervals_and_p_match_scipy_and_holm_matches_its_definition():
    values = np.random.default_rng(0).normal(size=(5, 4, 3)) + np.arange(5)[:, None, None]
    found = differences(values)
    for group in range(3):
        tests = [stats.ttest_rel(values[row, :, group], values[0, :, group]) for row in range(1, 5)]
        column = found.filter(group=str(group))
        assert column["p"].to_list() == pytest.approx([test.pvalue for test in tests])
        assert column.select("low", "high").to_numpy() == pytest.approx(
            np.array([test.confidence_interval() for test in tests])
        )
        ordered = sorted(test.pvalue for test in tests)
        holm = [
            min(1, max((4 - rank) * p for rank, p in enumerate(ordered) if p <= test.pvalue))
            for test in tests
        ]
        assert column["p_holm"].to_list() == pytest.approx(holm)


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_without_a_true_effect_intervals_cover_zero_and_holm_holds_its_level(seeds):
    random = np.random.default_rng(seeds)
    shared_by_a_seed = random.normal(0, 3, (1, seeds, 4000))
    found = differences(shared_by_a_seed + random.normal(size=(5, seeds, 4000)))
    assert ((found["low"] <= 0) & (found["high"] >= 0)).mean() == pytest.approx(0.95, abs=0.01)
    any_resolved = found.group_by("group").agg((pl.col("p_holm") < ALPHA).any())["p_holm"].mean()
    assert 0.02 < any_resolved < 0.06


def test_only_seeds_that_both_rows_have_are_paired():
    values = np.array([[1, np.nan, 3, 4], [2, 50, np.nan, 7], [np.nan] * 4, [np.nan, 1, 1, np.nan]])
    pairs, none, one = differences(values[:, :, None]).to_dicts()
    assert (pairs["n"], pairs["mean"], pairs["p_holm"]) == (2, 2, pairs["p"])
    assert (none["n"], none["mean"], none["p"]) == (0, None, None)
    assert (one["n"], one["mean"], one["low"], one["p"], one["p_holm"]) == (1, -2, None, None, None)


def test_a_difference_without_spread_is_not_called_certain():
    equal, shifted = differences(np.array([[0.1, 0.7], [0.1, 0.7], [0.3, 0.9]])[:, :, None]).to_dicts()
    assert (equal["low"], equal["high"], equal["p"], equal["seeds_needed"]) == (0, 0, 1, None)
    assert (shifted["low"], shifted["p"]) == (None, None)


@pytest.mark.parametrize("effect", [0.3, 0.8, 1.5])
def test_the_seeds_needed_give_the_stated_power(effect):
    needed = differences(np.array([[0, 0, 0], [effect - 1, effect, effect + 1]])[:, :, None])["seeds_needed"][
        0
    ]

    def power(n):
        return stats.nct.sf(stats.t.isf(ALPHA / 2, n - 1), n - 1, effect * n**0.5)

    assert power(needed - 2) < POWER < power(needed) + 0.01


def test_rounding_error_is_no_difference():
    first = np.array([0.3, 0.6, 0.9, 0.7])
    (found,) = differences(np.array([first, np.nextafter(first, 1)])[:, :, None]).to_dicts()
    assert (found["mean"], found["p"]) == (0, 1)
