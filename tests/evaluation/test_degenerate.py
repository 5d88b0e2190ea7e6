"""Embeddings that tell nobody apart, and sets that cannot show a gap, never look perfect or fair."""

import numpy as np
import pytest

from fairtrain.data.faceset import Attribute, Pairs, Templates
from fairtrain.errors import InputError
from fairtrain.evaluation import (
    People,
    all_pairs,
    identity_similarity,
    masked_tar,
    pair_accuracy,
    tar_at_far,
    template_tar,
)
from fairtrain.scores import SUMMARIES

pytestmark = pytest.mark.filterwarnings("error")
SPREADS = [("tar", "Std"), ("atpr", "Std"), ("afpr", "Std"), ("ifpr_std", "All"), ("fpr_ratio", "All")]


def sound(seed=0, people=36, images=4):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(people), images)
    return random.normal(size=(people, 16))[labels] + 0.7 * random.normal(size=(len(labels), 16)), labels


def every_score(embeddings, labels, groups, rate):
    people, rows = People.of(embeddings, labels, groups), np.arange(len(labels))
    first, second = np.triu_indices(len(labels), 1)
    pairs = Pairs(first, second, labels[first] == labels[second])
    results = [
        tar_at_far(people, rate, True),
        masked_tar(people, rows % 2, rate, True),
        all_pairs(people, rate, True),
        identity_similarity(people, intervals=True),
        *template_tar(embeddings, Templates(rows, rows, np.ones(len(rows)), lambda: (pairs, "")), [rate]),
    ]
    scores = {(score.metric, score.group): score for result in results for score in result.scores}
    assert all(score.note and score.low is None for score in scores.values() if score.value is None)
    return scores


def defined(scores):
    return {key for key, score in scores.items() if score.value is not None}


@pytest.mark.parametrize("rate", [0, 1e-3, 0.05, 0.6])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "collapse",
    [
        lambda points, labels, random: points[labels * 0],
        lambda points, labels, random: points[0] * (1 + 1e-7 * random.normal(size=points.shape)),
        lambda points, labels, random: points[0] * (1 + 1e-3 * random.normal(size=points.shape)),
        lambda points, labels, random: points[labels % 3],
        lambda points, labels, random: points[labels % 7],
        lambda points, labels, random: points[random.integers(5, size=len(labels))],
    ],
    ids=["equal", "float32 noise", "float16 noise", "by group", "a few, by person", "a few, at random"],
)
def test_collapsed_embeddings_have_no_score(collapse, seed, rate):
    embeddings, labels = sound(seed)
    embeddings = collapse(embeddings, labels, np.random.default_rng(seed))
    assert not defined(every_score(embeddings, labels, labels % 3, rate))


@pytest.mark.parametrize("rate", [0, 1e-2, 0.3])
@pytest.mark.parametrize("size", [2, 12])
def test_no_summary_leaves_out_a_collapsed_group(size, rate):
    embeddings, labels = sound()
    groups = np.where(labels < size, "flat", np.where(labels % 2, "a", "b"))
    before = every_score(embeddings, labels, groups, rate)
    embeddings[groups == "flat"] = embeddings[0]
    scores = every_score(embeddings, labels, groups, rate)
    assert {group for metric, group in defined(scores) if metric != "template_tar"} == {"a", "b"}
    assert all(scores[key] == before[key] for key in (("tar", "a"), ("intra", "b")))
    assert "of flat have collapsed" in scores["tar", "Worst"].note


@pytest.mark.parametrize("noise", [0, 1e-7])
def test_a_tie_that_keeps_the_rate_from_being_reached_leaves_it_undefined(noise):
    embeddings, labels = sound()
    embeddings[:48] = embeddings[0] + noise * embeddings[:48]
    scores = every_score(embeddings, labels, labels % 3, 1e-2)
    assert {metric for metric, _ in defined(scores)} == {"intra", "inter"}
    assert all("tie at the threshold" in scores[key].note for key in SPREADS)


@pytest.mark.parametrize("rate", [0, 0.1])
def test_a_tie_below_one_does_so_too(rate):
    labels = np.repeat(np.arange(20), 2)
    assert {metric for metric, _ in defined(every_score(np.eye(40), labels, labels % 2, rate))} == {
        "intra",
        "inter",
    }


def test_a_tie_below_every_genuine_pair_keeps_the_true_accept_rate():
    labels = np.repeat(np.arange(20), 2)
    scores = every_score(np.eye(20)[labels], labels, labels % 2, 0.1)
    assert [scores[metric, "All"].value for metric in ("tar", "atpr", "masked_tar", "template_tar")] == [
        1
    ] * 4
    assert not defined(scores) & {("far", "All"), ("afpr", "Std"), ("ifpr_std", "All")}


@pytest.mark.parametrize("rate", [1e-4, 1e-3, 1e-2])
@pytest.mark.parametrize("seed", range(4))
def test_duplicate_images_spoil_nothing(seed, rate):
    embeddings, labels = sound(seed)
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    nearest = np.unravel_index(np.where(labels[:, None] == labels, -1, unit @ unit.T).argmax(), (144, 144))
    rows = np.concatenate([np.arange(144), np.repeat(nearest, 2)])
    scores = every_score(embeddings[rows], labels[rows], labels[rows] % 3, rate)
    assert all(scores[metric, "All"].value > 0 for metric in ("tar", "atpr", "masked_tar", "template_tar"))
    embeddings[4] = embeddings[0]
    assert set(SPREADS[:4]) <= defined(every_score(embeddings, labels, labels % 3, 1e-2))


@pytest.mark.parametrize("rate", [0, 1e-5])
def test_a_rate_that_allows_no_false_accept_gives_no_false_positive_rate(rate):
    embeddings, labels = sound()
    measured = {metric for metric, _ in defined(every_score(embeddings, labels, labels % 3, rate))}
    assert measured == {"tar", "masked_tar", "atpr", "threshold", "intra", "inter", "template_tar"}


def test_there_is_no_spread_if_nobody_is_recognised():
    embeddings, labels = sound(images=2)
    embeddings[1::2] = -embeddings[::2]
    scores = every_score(embeddings, labels, labels % 3, 0.05)
    assert scores["tar", "Avg"].value == scores["atpr", "Worst"].value == 0
    assert all(scores[key].value is None and "Nobody" in scores[key].note for key in SPREADS)


def test_pair_accuracy_at_chance_has_no_spread():
    rows = np.arange(40)
    pairs = Pairs(rows, rows + 40, rows % 2 == 0, Attribute.of(["a"] * 20 + ["b"] * 20))
    assert pair_accuracy(np.ones((80, 4)), pairs).score("accuracy", "Std").value is None


def test_rates_that_each_groups_threshold_pins_have_no_spread():
    embeddings, labels = sound()
    result = tar_at_far(People.of(embeddings, labels, labels % 3), 0.05)
    assert result.score("far", "0").value == result.score("far", "1").value > 0
    assert result.score("far", "Std").value is None


@pytest.mark.parametrize("people", [2, 4])
def test_one_person_a_group_gives_nothing_by_group(people):
    embeddings, labels = sound(people=people)
    found = defined(every_score(embeddings, labels, labels, 0.1))
    assert {group for _, group in found} == {"All"} and ("fpr_ratio", "All") not in found
    assert (("ifpr_std", "All") in found) == (people > 2)


def test_one_image_a_person_gives_nothing_about_genuine_pairs():
    embeddings, labels = sound(people=90, images=1)
    measured = {metric for metric, _ in defined(every_score(embeddings, labels, labels % 3, 0.05))}
    assert measured == {"afpr", "ifpr_std", "fpr_ratio", "threshold", "inter"}


def test_identities_with_one_image_move_neither_intra_nor_the_number_it_rests_on():
    embeddings, labels = sound(people=150)
    kept = (labels < 60) | (np.arange(len(labels)) % 4 == 0)
    alone, mixed = (
        identity_similarity(People.of(embeddings[rows], labels[rows], labels[rows] % 3), intervals=True)
        for rows in (labels < 60, kept)
    )
    assert np.isnan(mixed.arrays["intra"][60:]).all()
    for group in ("0", *SUMMARIES):
        got, want = mixed.score("intra", group), alone.score("intra", group)
        assert got.value == pytest.approx(want.value)
        assert got.high - got.low == pytest.approx(want.high - want.low, rel=0.3)


@pytest.mark.parametrize("value", [0, np.nan])
def test_embeddings_without_a_direction_are_refused(value):
    embeddings, labels = sound()
    with pytest.raises(InputError, match="144 of 144 rows"):
        every_score(embeddings * value, labels, labels % 3, 0.01)
