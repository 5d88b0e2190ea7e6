from dataclasses import replace

import numpy as np
import pytest

from benchmarks.coverage import EQUAL, UNEQUAL, coverage, draw
from fairtrain.data.faceset import Pairs
from fairtrain.evaluation import People, all_pairs, error_rates, pair_accuracy, tar_at_far
from fairtrain.evaluation.counting.resampling import Resamples
from fairtrain.intervals import DRAWS, Estimate, difference, unpack


@pytest.fixture(scope="module")
def without_a_gap():
    return coverage(EQUAL, identities=20, rate=1e-2, sets=100, large=(500, 2))


# `benchmarks.coverage` is the long version. Over 100 sets, a true 95% shows as 89% or more 199 times in 200.
@pytest.mark.parametrize("kind", ["value", "rows"])
@pytest.mark.parametrize("metric", ["fmr", "fnmr", "eer", "tar", "atpr", "afpr"])
def test_intervals_cover_the_truth(without_a_gap, kind, metric):
    assert 0.89 <= without_a_gap[kind, metric, "group"] <= 0.99
    assert all(without_a_gap[kind, metric, summary] >= 0.89 for summary in ("Avg", "Worst"))


@pytest.mark.parametrize("metric", ["fmr", "fnmr"])
def test_intervals_between_groups_cover_the_truth(without_a_gap, metric):
    assert 0.89 <= without_a_gap["groups", metric, "group"] <= 0.985


@pytest.mark.parametrize(
    "key",
    [
        ("tar", "Std"),
        ("atpr", "Std"),
        ("afpr", "Std"),
        ("fpr_ratio", "All"),
        ("fdr", "All"),
        ("garbe", "All"),
    ],
)
def test_with_no_true_gap_the_interval_holds_no_gap(without_a_gap, key):
    assert without_a_gap["value", *key] >= 0.89


def test_ten_people_a_group_get_no_interval():
    people, _ = draw(np.random.default_rng(0), 10, UNEQUAL)
    results = [protocol(people, 0.01, True) for protocol in (error_rates, all_pairs, tar_at_far)]
    assert all(score.low is None for result in results for score in result.scores)
    assert results[0].score("fnmr", "0").value is not None and not unpack(results[0].arrays)


@pytest.mark.parametrize("protocol", [error_rates, all_pairs, tar_at_far])
def test_the_same_embeddings_differ_by_nothing_and_others_by_an_interval(protocol):
    people, other = draw(np.random.default_rng(0), 30, UNEQUAL)
    labels = people.identities[people.labels]
    rounded = people.unit * (1 + 1e-7 * np.random.default_rng(1).normal(size=people.unit.shape))
    own, again, nearly, second = (
        unpack(protocol(each, 0.01, True).arrays)
        for each in (people, replace(people), People.of(rounded, labels, people.image_group), other)
    )
    assert {difference(own[key], again[key]) for key in own} == {(0, 0)}
    assert {difference(own[key], nearly[key]) for key in own if key[0] != "threshold"} == {(0, 0)}
    key = next(key for key in own if key[1] == "Avg" and key[0] != "fmr")
    low, high = difference(own[key], second[key])
    apart = np.hypot(np.ptp(own[key].interval()), np.ptp(second[key].interval()))
    assert low < own[key].value - second[key].value < high < low + 0.8 * apart  # what the rows share cancels


def test_a_true_gap_is_found():
    people, _ = draw(np.random.default_rng(0), 50, UNEQUAL)
    assert tar_at_far(people, 1e-2, intervals=True).score("tar", "Std").low > 0.02
    assert error_rates(people, 1e-2, intervals=True).score("fmr_max_min").low > 2


def test_copies_of_the_same_people_are_not_counted_as_new_evidence():
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(60), 3)
    embeddings = random.normal(size=(60, 16))[labels] + random.uniform(0.3, 1.5, 60)[
        labels, None
    ] * random.normal(size=(180, 16))
    scores = [
        tar_at_far(People.of(np.tile(embeddings, (copies, 1)), np.tile(labels, copies)), 0.01, True).score(
            "tar"
        )
        for copies in (1, 5)
    ]
    once, five_times = (score.high - score.low for score in scores)
    assert five_times > 0.6 * once  # resampling pairs would give a fifth


def test_pair_accuracy_is_covered():
    random, scores = np.random.default_rng(0), []
    labels, first = np.repeat(np.arange(150), 4), np.arange(600)
    same = first % 2 == 0
    for _ in range(150):
        embeddings = random.normal(size=(150, 8))[labels] + 0.8 * random.normal(size=(600, 8))
        pairs = Pairs(
            first, np.where(same, first + 1, (first + 4 * random.integers(1, 150, 600)) % 600), same
        )
        scores.append(pair_accuracy(embeddings, pairs, identities=labels).score("accuracy"))
    truth = np.mean([score.value for score in scores])
    assert 0.9 <= np.mean([score.low <= truth <= score.high for score in scores]) < 1


def test_resamples_keep_each_groups_size():
    group = np.repeat([-1, 0, 1], [1, 7, 5000])
    sizes = Resamples().sums(group, group[:, None] == np.array([-1, 0, 1]))
    assert np.allclose(sizes, [1, 7, 5000])


def test_a_perfect_score_on_few_people_is_not_certain():
    low, high = Estimate(1.0, draws=np.ones(DRAWS), identities=20).interval()
    assert 0.8 < low < 0.85 and high == 1
