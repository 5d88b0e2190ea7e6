"""FMR, FNMR, EER and the measures of inequity: the reference numbers, and where there is no value."""

import numpy as np
import pytest

from fairtrain.data.faceset import Attribute, Pairs
from fairtrain.errors import InputError
from fairtrain.evaluation import Listed, People, error_rates
from fairtrain.evaluation.audit.spreads import JOINT, SINGLE, Term, spread_of
from fairtrain.intervals import Estimate
from tests.goldens import GOLDEN

pytestmark = pytest.mark.filterwarnings("error")
SUMMARIES = [f"{rate}_{name}" for rate in ("fmr", "fnmr") for name in ("max_min", "max_geomean", "gini")]


def every_pair(embeddings, labels, groups):
    first, second = np.triu_indices(len(labels), 1)
    pairs = Pairs(first, second, labels[first] == labels[second])
    return Listed.of(embeddings, pairs, Attribute.of(list(map(str, groups))))


def sound(people=60, images=4, noise=0.8):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(people), images)
    return random.normal(size=(people, 16))[labels] + noise * random.normal(size=(len(labels), 16)), labels


@pytest.mark.golden
@pytest.mark.parametrize("kind", [People.of, every_pair], ids=["all pairs", "listed"])
@pytest.mark.parametrize("target", range(4))
def test_the_golden_values(kind, target):
    want = np.load(GOLDEN / "differentials.npz")
    compared = kind(want["embeddings"], want["identity"], want["group"])
    result = error_rates(compared, want["target_fmr"][target], True, alpha=want["alpha"].item())

    def got(metric, groups=("All",)):
        return np.array([result.score(metric, group).value for group in groups], float)

    groups = compared.group_names
    assert result.arrays["threshold"] == pytest.approx(want["threshold"][target], abs=1e-7)
    assert result.arrays["counts"][:-1, :2].T.tolist() == [
        want[f"{kind}_pairs"].tolist() for kind in ("genuine", "impostor")
    ]
    for metric in ("false_matches", "false_non_matches", "fmr", "fnmr"):
        np.testing.assert_allclose(got(metric, groups), want[metric][target], rtol=1e-9)
    for metric in ("fdr", "inequity_rate", "garbe", *SUMMARIES):
        np.testing.assert_allclose(got(metric), want[metric][target], rtol=1e-9, err_msg=metric)
    np.testing.assert_allclose(got("eer", (*groups, "All")), np.r_[want["eer"], want["eer_all"]], rtol=1e-9)
    assert all(score.note for score in result.scores if score.value is None)
    assert all(score.low <= score.value <= score.high for score in result.scores if score.low is not None)


def terms(*lists, alpha=0.5):
    weights = [alpha, 1 - alpha] if len(lists) == 2 else [1]
    return [
        Term(weight, "error", {str(group): Estimate(rate) for group, rate in enumerate(rates)})
        for weight, rates in zip(weights, lists, strict=True)
    ]


@pytest.mark.parametrize(
    ("fmr", "fnmr", "fdr"),
    [
        ([0.0008, 0.0008, 0.0008], [0.0027, 0.0041, 0.0044], 0.99915),
        ([0.2255, 0.0024, 0], [0, 0, 0.0016], 0.88645),
        ([0.0256, 0, 0], [0, 0.006, 0.5701], 0.70215),
    ],
)
def test_pereira_and_marcels_cases(fmr, fnmr, fdr):
    assert spread_of(JOINT["fdr"], terms(fmr, fnmr)).value == pytest.approx(fdr, abs=1e-12)


def test_an_algorithm_from_nistir_8280():
    fmr = 10 ** np.array([-3.3, -4.5, -4.1, -5, -3.7, -5, -5, -5])
    fnmr = [0.0033, 0.0052, 0.0011, 0.0021, 0.005, 0.0031, 0.0011, 0.0036]
    found = [spread_of(spread, terms(fmr, fnmr)).value for spread in JOINT.values()]
    found += [spread_of(SINGLE["max_geomean"], terms(rates)).value for rates in (fmr, fnmr)]
    assert found == pytest.approx([0.997704, 15.3924, 0.541309, 14.1254, 1.96216], rel=4e-6)


@pytest.mark.parametrize(
    ("rates", "want"),
    [([0.1, 0.1], [0, 1, 1, 0]), ([0.2, 0, 0], [0.2, None, None, 1]), ([0, 0], [0, None, None, None])],
)
def test_zeros_get_no_epsilon(rates, want):
    assert [spread_of(spread, terms(rates)).value for spread in SINGLE.values()] == pytest.approx(want)


def test_a_term_without_weight_cannot_make_a_measure_missing():
    assert spread_of(JOINT["inequity_rate"], terms([0.1, 0.3], [0, 0], alpha=1)).value == pytest.approx(3)


def test_a_group_without_genuine_pairs_is_left_out_of_both_lists():
    embeddings, labels = sound()
    kept = (labels < 40) | (np.arange(len(labels)) % 4 == 0)
    result = error_rates(People.of(embeddings[kept], labels[kept], labels[kept] // 20), 0.05, True)
    fmr = [result.score("fmr", group).value for group in "012"]
    assert result.score("fmr_range").value == abs(fmr[0] - fmr[1]) and fmr[2] > 0
    assert "impostor pairs: 2." in result.score("fdr").note
    assert result.score("fnmr", "2").value is result.score("eer", "2").value is None


@pytest.mark.parametrize("groups", [None, "one"])
def test_fewer_than_two_groups_give_rates_and_no_inequity(groups):
    embeddings, labels = sound()
    result = error_rates(People.of(embeddings, labels, groups and [groups] * len(labels)), 0.05, True)
    assert 0 < result.score("fnmr").low < result.score("fnmr").high < 1
    assert all("two groups" in result.score(metric).note for metric in (*JOINT, *SUMMARIES))


@pytest.mark.parametrize("case", ["random", "accepts all", "accepts none"])
def test_a_network_that_recognises_nobody_is_not_fair(case):
    embeddings, labels = sound(noise=100 if case == "random" else 0.8)
    threshold = {"random": None, "accepts all": -1.0, "accepts none": 1.0}[case]
    result = error_rates(People.of(embeddings, labels, labels % 3), 0.05, True, threshold)
    assert result.score("fnmr", "0").value is not None
    for key in [*((metric, "All") for metric in (*JOINT, "fmr_range")), ("fnmr", "Std")]:
        assert result.score(*key).value is None and "Nobody" in result.score(*key).note


def test_a_rate_that_allows_no_false_match_gives_no_fmr_but_a_given_threshold_does():
    embeddings, labels = sound(noise=0.3)
    people = People.of(embeddings, labels, labels % 3)
    at_rate = error_rates(people, 0, True)
    assert at_rate.score("fmr", "0").value is at_rate.score("fdr").value is None
    given = error_rates(people, 0, True, at_rate.arrays["threshold"].item())
    assert given.score("fnmr").value == at_rate.score("fnmr").value
    assert given.score("fmr", "0").value == 0 < given.score("fmr", "0").high < 0.03


def test_separable_scores_have_no_equal_error():
    embeddings, labels = sound(noise=0.01)
    assert error_rates(People.of(embeddings, labels, labels % 2), 0.01, True).score("eer", "Worst").value == 0


def test_a_cell_with_few_false_matches_has_a_bound():
    embeddings, labels = sound()
    embeddings[:, 0] += np.where(labels % 2, 4, -4)
    arrays = error_rates(People.of(embeddings, labels, labels % 2), 0.01).arrays
    assert arrays["matrix_false_matches"][0, 1] == 0 and np.isnan(arrays["matrix_bound"].diagonal()).all()
    assert arrays["matrix_bound"][0, 1] == pytest.approx(3.84 / 30**2, rel=0.01)


@pytest.mark.parametrize("options", [{"threshold": 35.0}, {"threshold": np.nan}, {"alpha": 2}, {"fpr": 1}])
def test_bad_values_are_refused(options):
    with pytest.raises(InputError, match=f"not {next(iter(options.values()))}"):
        error_rates(People.of(*sound()), **{"fpr": 0.01} | options)
