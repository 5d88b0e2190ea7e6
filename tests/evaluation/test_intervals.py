import numpy as np
import pytest

from fairtrain.data.faceset import Pairs
from fairtrain.evaluation import People, pair_accuracy, tar_at_far
from fairtrain.evaluation.intervals import Estimate, resampled_sums
from tests.evaluation.simulation import EQUAL, UNEQUAL, coverage, draw


@pytest.fixture(scope="module")
def without_a_gap():
    return coverage(EQUAL, identities=40, rate=1e-2, sets=150)


# Over 150 sets, a true 95% shows as 90% to 99.5% all but once in a hundred times.
@pytest.mark.parametrize("metric", ["tar", "atpr", "afpr"])
def test_intervals_cover_the_truth(without_a_gap, metric):
    assert 0.92 <= without_a_gap[metric, "group"] <= 0.98
    assert all(without_a_gap[metric, summary] >= 0.9 for summary in ("Avg", "Worst", "All"))


@pytest.mark.parametrize("key", [("tar", "Std"), ("atpr", "Std"), ("afpr", "Std"), ("fpr_ratio", "All")])
def test_with_no_true_gap_the_interval_holds_no_gap(without_a_gap, key):
    assert 0.9 <= without_a_gap[key] < 1


def test_threshold_and_ifpr_std_are_covered(without_a_gap):
    assert min(without_a_gap["threshold", "All"], without_a_gap["ifpr_std", "All"]) >= 0.9


def test_a_true_gap_is_found():
    people = draw(np.random.default_rng(0), 50, **UNEQUAL)
    assert tar_at_far(people, 1e-2, intervals=True).score("tar", "Std").low > 0.03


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
    (sizes,) = resampled_sums(group, group[:, None] == np.array([-1, 0, 1]))
    assert np.allclose(sizes, [1, 7, 5000])


def test_a_perfect_score_on_few_people_is_not_certain():
    low, high = Estimate(1.0, draws=np.ones(1000), identities=20).interval()
    assert 0.8 < low < 0.85 and high == 1
