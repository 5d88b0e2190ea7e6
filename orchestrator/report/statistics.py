"""Statistics over seeds: summaries, paired differences, Holm's correction and the seeds still needed."""

from collections.abc import Collection

import polars as pl

ALPHA = 0.05
POWER = 0.8
COLUMN = ["metric", "group"]
"""What identifies a column of the table. The comparisons in one column are one family for Holm."""


def summarise_seeds(scores: pl.DataFrame) -> pl.DataFrame:
    """Mean, sample standard deviation and count of each row's defined values."""
    return scores.group_by("row", "split", *COLUMN, maintain_order=True).agg(
        n=pl.col("value").count(),
        mean=pl.col("value").mean(),
        spread=pl.col("value").std(ddof=1),
        identities_low=pl.col("low").mean(),
        identities_high=pl.col("high").mean(),
    )


def paired_differences(scores: pl.DataFrame, baseline: str, finished: Collection[str] = ()) -> pl.DataFrame:
    """Each row minus `baseline` on the test split, over the seeds for which both have a value.

    The one value of a `finished` row stands for every seed of the other.
    """
    test = scores.filter(split="test")
    first = test.filter(row=baseline).select("seed", *COLUMN, first="value")
    others, keys = (
        test.filter(pl.col("row") != baseline),
        COLUMN if baseline in finished else ["seed", *COLUMN],
    )
    if finished and baseline not in finished and len(first):
        seeds = pl.lit(first["seed"].unique().sort().to_list(), pl.List(pl.Int64))
        own = pl.when(pl.col("row").is_in(list(finished))).then(seeds).otherwise(pl.concat_list("seed"))
        others = others.with_columns(seed=own).explode("seed")
    # Scores that are equal but were summed in another order must not pass for a consistent difference.
    equal = pl.col("value").is_close(pl.col("first"), rel_tol=1e-12)
    difference = pl.when(equal).then(0.0).otherwise(pl.col("value") - pl.col("first"))
    pairs = (
        others.join(first, on=keys, how="left", maintain_order="left")
        .group_by("row", *COLUMN, maintain_order=True)
        .agg(n=difference.count(), mean=difference.mean(), spread=difference.std(ddof=1))
    )
    tested = _holm(_t_test(pairs))
    return tested.select(
        "row", *COLUMN, "n", "mean", "low", "high", "p", "p_holm", seeds_needed=_seeds_needed(tested)
    )


def _t_test(pairs: pl.DataFrame) -> pl.DataFrame:
    from scipy.special import stdtr, stdtrit  # scipy.stats would take three times as long to import

    n, mean, spread = pl.col("n"), pl.col("mean"), pl.col("spread")
    # Rates on small sets move in steps, so a few seeds can differ by the very same amount. That is no
    # evidence of zero variance, and gets no interval. Rows that agree exactly do get theirs.
    error = pl.when((spread > 1e-9 * mean.abs()) | (mean == 0)).then(spread / n.sqrt())
    pairs = pairs.with_columns(error=error, t=(mean / error).abs().fill_nan(0))
    freedom = pairs["n"].to_numpy() - 1.0
    half = pl.Series(stdtrit(freedom, 1 - ALPHA / 2), nan_to_null=True) * pairs["error"]
    p = pl.Series(2 * stdtr(freedom, -pairs["t"].to_numpy()), nan_to_null=True)
    return pairs.with_columns(low=mean - half, high=mean + half, p=p)


def _holm(tested: pl.DataFrame) -> pl.DataFrame:
    p = pl.col("p")
    stepped = ((p.count() - p.cum_count() + 1) * p).cum_max().clip(upper_bound=1)
    return tested.with_columns(p_holm=stepped.over(COLUMN, order_by="p"), family=p.count().over(COLUMN))


def _seeds_needed(tested: pl.DataFrame) -> pl.Expr:
    """Seeds in all that would resolve a difference of the size seen, at Holm's strictest step.

    This is Guenther's (1981) approximation to the power of a paired t test.
    """
    from scipy.special import ndtri

    z = pl.lit(pl.Series(ndtri(1 - ALPHA / 2 / tested["family"].clip(lower_bound=1).to_numpy())))
    needed = ((z + ndtri(POWER)) * pl.col("spread") / pl.col("mean")) ** 2 + z**2 / 2
    unresolved = (pl.col("p_holm") >= ALPHA) & (pl.col("mean") != 0)
    return pl.when(unresolved).then(needed.ceil().clip(pl.col("n") + 1, 1e9)).cast(pl.Int64)
