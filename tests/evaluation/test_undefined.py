"""Sets that cannot support a number say why, and bad input is refused."""

import numpy as np
import pytest

from fairtrain.data.faceset import Attribute, Pairs
from fairtrain.errors import InputError
from fairtrain.evaluation import People, all_pairs, identity_similarity, pair_accuracy, tar_at_far
from fairtrain.evaluation.hard_pairs import hard_pairs


def people(identities, groups=None):
    return People.of(
        np.random.default_rng(0).normal(size=(len(identities), 8)), list(identities), groups and list(groups)
    )


def test_a_set_without_groups_has_all_alone():
    result = tar_at_far(people("aabbcc"), 0.1)
    assert {score.group for score in result.scores} == {"All"}
    assert "no groups" in result.score("tar").note
    assert all_pairs(people("aabbcc"), 0.1).score("fpr_ratio").value is None


def test_groups_without_a_value_are_named_and_left_out():
    result = tar_at_far(people("aabbccde", "xxxxyyzz"), 0.3, intervals=True)
    lone, singles, average = (result.score("tar", group) for group in ("y", "z", "Avg"))
    assert lone.value is None and "two people" in lone.note
    assert singles.value is None and "genuine" in singles.note
    assert average.value == result.score("tar", "x").value and "y, z" in average.note
    assert result.score("tar", "Std").value is None


def test_single_images_are_left_out_of_atpr_alone():
    result = all_pairs(people("aabbde", "xxxxzz"), 0.5)
    assert result.score("atpr", "z").value is None
    assert result.score("afpr", "z").value > 0


def test_too_few_impostor_pairs_are_noted_and_get_no_interval():
    score = tar_at_far(people("aabbccddeeff"), 1e-4, intervals=True).score("tar")
    assert "Too few impostor pairs (60)" in score.note and "highest impostor" in score.note
    assert score.value is not None and score.low is None


def test_the_ratio_is_undefined_without_false_accepts():
    score = all_pairs(people("aabbccdd", "xxxxyyyy"), 0).score("fpr_ratio")
    assert score.value is None and "No false accept" in score.note


def test_group_votes_unknown_groups_and_reserved_names():
    found = people("aaabbccdd", ["All", "All", "y", "y", "All", "", None, "", "y"])
    assert found.group_names == ("All (group)", "y")
    assert found.identity_arrays()["group"].tolist() == [0, 0, -1, 1]
    assert "1 of the identities" in tar_at_far(found, 0.1).score("tar").note


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_any_tiny_set_gives_finite_values_or_reasons(seed):
    random = np.random.default_rng(seed)
    size = random.integers(1, 4 if seed % 4 == 0 else 60)
    labels = random.integers(random.integers(1, 30), size=size)
    groups = random.choice(["", "x", "y"], 30)[labels]
    found, rate = (
        People.of(random.choice([-1, 1, 2], (size, 3)), labels, groups),
        random.choice([0, 0.01, 0.3, 0.99]),
    )
    results = [
        tar_at_far(found, rate, True),
        all_pairs(found, rate, True),
        identity_similarity(found, intervals=True),
    ]
    for score in (score for result in [*results, hard_pairs(found)] for score in result.scores):
        assert score.note if score.value is None else np.isfinite(score.value)
        assert score.low is None or score.low <= score.value <= score.high < np.inf


def test_each_groups_pairs_are_folded_apart():
    first, same = np.arange(45), np.arange(45) % 2 == 0
    angle = np.where(same, 0.1, 0.5) + np.where(first < 20, 0, 1)
    embeddings = np.vstack([np.tile([1, 0], (45, 1)), np.column_stack([np.cos(angle), np.sin(angle)])])
    groups = Attribute.of(["near"] * 20 + ["far"] * 20 + ["few"] * 5)
    result = pair_accuracy(embeddings, Pairs(first, first + 45, same, groups))
    assert [result.score("accuracy", name).value for name in ("near", "far", "few", "Avg")] == [1, 1, None, 1]


@pytest.mark.parametrize(
    ("embeddings", "message"),
    [
        ([[1, 2], [np.nan, 1], [1, 1]], "Row 1 .* NaN"),
        ([[1, 2], [1, 1], [0, 0]], "Row 2 .* only zeros"),
        ([[1, 2], [1, 1]], "2 embeddings but 3 identity"),
        ([1, 2, 3], "must be a matrix"),
    ],
)
def test_bad_embeddings_are_refused(embeddings, message):
    with pytest.raises(InputError, match=message):
        People.of(embeddings, [0, 0, 1])


@pytest.mark.parametrize("rate", [-0.1, 1, float("nan")])
def test_bad_rates_are_refused(rate):
    with pytest.raises(InputError, match="below 1"):
        all_pairs(people("aabb"), rate)


def test_too_many_groups_are_refused():
    with pytest.raises(InputError, match="300 groups"):
        people(range(300), range(300))
