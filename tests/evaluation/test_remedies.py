"""Thresholds and remedies that are fitted on other people, against working them out pair by pair."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fairtrain.data.faceset import Pairs
from fairtrain.data.settings import GeneratedData
from fairtrain.data.splits import open_splits
from fairtrain.embedding import embed
from fairtrain.errors import InputError
from fairtrain.evaluation import Evaluation, People, error_rates, evaluate, fit
from fairtrain.evaluation.counting import survey
from fairtrain.evaluation.counting.cosines import cosine_matrix, unit_rows
from fairtrain.models import build_model
from fairtrain.randomness import initialising
from fairtrain.registry import MODELS
from tests.evaluation.test_error_rates import every_pair

pytestmark = pytest.mark.filterwarnings("error")
KINDS = pytest.mark.parametrize("kind", [People.of, every_pair], ids=["all pairs", "listed"])


def crowd(seed, people=120):
    """The people of group 1 look alike."""
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(people), 4)
    embeddings = random.normal(size=(people, 16))[labels] + 0.7 * random.normal(size=(len(labels), 16))
    embeddings[:, 0] += 4 * (labels % 2)
    return embeddings, labels, labels % 2


def pairs_of(embeddings, labels, groups):
    first, second = np.triu_indices(len(labels), 1)
    scores = cosine_matrix(*[unit_rows(embeddings)] * 2)[first, second]
    within = np.where(groups[first] == groups[second], groups[first], -1)
    return first, second, scores, labels[first] == labels[second], within


def threshold_of(impostor, rate):
    return np.sort(impostor)[::-1][int(rate * len(impostor) + 1e-9)]


def deployed(kind, remedy, **options):
    fitted = fit(kind(*crowd(0)), 0.01, remedy, **options)
    return fitted, error_rates(fitted.apply(kind(*crowd(1))), 0.01, True, fitted.threshold)


@KINDS
@pytest.mark.parametrize("remedy", [None, "group_thresholds"])
def test_test_pairs_are_judged_against_the_validation_thresholds(kind, remedy):
    _, _, scores, same, within = pairs_of(*crowd(0))
    shared = threshold_of(scores[~same], 0.01)
    own = [threshold_of(scores[~same & (within == group)], 0.01) if remedy else shared for group in (0, 1)]
    _, _, scores, same, within = pairs_of(*crowd(1))
    accepted, result = scores > np.array([*own, shared])[within], deployed(kind, remedy)[1]
    assert result.score("fmr").value == accepted[~same].mean() != 0.01
    for group in (0, 1):
        assert result.score("fmr", str(group)).value == accepted[~same & (within == group)].mean()
        assert (
            result.score("false_non_matches", str(group)).value == (~accepted)[same & (within == group)].sum()
        )


@KINDS
def test_faircal_matches_a_logistic_regression_on_every_pair(kind):
    fitted, result = deployed(kind, "faircal", clusters=3)

    def described(seed):
        first, second, scores, same, _ = pairs_of(*crowd(seed))
        cluster, u = fitted.faircal.kmeans.predict(unit_rows(crowd(seed)[0]).astype(float)), (1 + scores) / 2
        return cluster[first], cluster[second], np.c_[np.log(u), -np.log(1 - u)], same

    one, other, features, same = described(0)
    maps, sizes = np.zeros((3, 3)), np.zeros(3)
    for cluster in range(3):
        chosen = (one == cluster) | (other == cluster)
        for columns in ([0, 1], [1], [0]):
            model = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(
                features[chosen][:, columns], same[chosen]
            )
            if model.coef_.min() >= 0:
                break
        maps[cluster, columns], maps[cluster, 2], sizes[cluster] = (
            model.coef_[0],
            model.intercept_[0],
            chosen.sum(),
        )
    assert fitted.faircal.maps_4K[3].tolist() == sizes.tolist()

    def probabilities(one, other, features, same):
        each = [sizes[k] * expit((features * maps[k, :2]).sum(1) + maps[k, 2]) for k in (one, other)]
        return sum(each) / (sizes[one] + sizes[other]), same

    scores, same = probabilities(*described(0))
    threshold = threshold_of(scores[~same], 0.01)
    assert expit(fitted.threshold) == pytest.approx(threshold, rel=5e-3)
    scores, same = probabilities(*described(1))
    assert result.score("false_matches").value == pytest.approx((scores[~same] > threshold).sum(), abs=3)
    assert result.score("false_non_matches").value == pytest.approx((scores[same] <= threshold).sum(), abs=1)


@pytest.mark.parametrize("remedy", ["group_thresholds", "faircal"])
def test_a_remedy_narrows_the_gap_on_unseen_people(remedy):
    before, after = (deployed(People.of, each)[1].score("fmr_max_min") for each in (None, remedy))
    assert after.high < before.low


def test_faircal_on_separable_scores_takes_the_map_of_all_pairs():
    labels = np.repeat(np.arange(30), 4)
    random = np.random.default_rng(0)
    people = People.of(random.normal(size=(30, 16))[labels] + 0.05 * random.normal(size=(120, 16)), labels)
    fitted = fit(people, 0.01, "faircal")
    assert "4 clusters, of which 4 take" in fitted.note
    assert error_rates(fitted.apply(people), 0.01, threshold=fitted.threshold).score("fnmr").value == 0


def test_a_group_that_validation_lacks_keeps_the_shared_threshold():
    embeddings, labels, groups = crowd(1)
    test = People.of(embeddings, labels, np.where(groups, "new", "0"))
    fitted = fit(People.of(*crowd(0)), 0.01, "group_thresholds")
    plain, remedied = (
        error_rates(each, 0.01, threshold=fitted.threshold) for each in (test, fitted.apply(test))
    )
    assert remedied.score("fmr", "new") == plain.score("fmr", "new")
    assert "shared threshold, for: new." in fitted.note_for(test)


@pytest.fixture(scope="module")
def world():
    splits = open_splits(GeneratedData(identities=8, test_identities=8, test_images=3), selects=True)
    with initialising(np.random.default_rng(0)):
        return build_model(MODELS.settings("small")), splits.test, splits.validation


@pytest.mark.parametrize("mirror", [None, False])
def test_a_network_is_fitted_on_validation_and_scored_on_test(world, mirror):
    network, test, validation = world
    fitted_on, scored = (
        People.of(embed(network, faces, "cpu", mirror is None), faces.labels, faces.attribute(faces.group))
        for faces in (validation, test)
    )
    wanted = [Evaluation(name, 0.1, mirror=mirror, threshold="validation") for name in ("rates", "allpairs")]
    rates, pairs = evaluate(network, test, wanted, validation=validation)
    assert pairs.score("threshold").value == fit(fitted_on, 0.1).threshold
    assert rates.scores == error_rates(scored, 0.1, threshold=pairs.score("threshold").value).scores


def test_a_set_that_fits_its_own_remedy_is_scored_on_its_other_half(world):
    network, _, validation = world
    evaluation = Evaluation("rates", 0.1, threshold="validation", remedy="group_thresholds", halves=True)
    (result,) = evaluate(network, validation, [evaluation])
    assert not evaluation.fitted and result.arrays["counts"][:, 0].tolist() == [12] * 4 + [48]
    assert len({result.score("fmr", group).value for group in result.arrays["group_names"]}) > 1


@pytest.mark.parametrize("remedy", [None, "group_thresholds", "faircal"])
def test_a_list_of_pairs_without_identities_has_error_rates(world, remedy):
    network, test, _ = world
    first, second = np.triu_indices(len(test), 1)
    listed = replace(
        test, labelled=False, pairs=Pairs(first, second, test.labels[first] == test.labels[second])
    )
    wanted = [Evaluation("rates", 0.1, remedy=remedy, clusters=1)]
    got, want = (evaluate(network, faces, wanted, validation=faces)[0] for faces in (listed, test))
    assert got.scores == want.scores
    assert evaluate(network, listed, [replace(wanted[0], halves=True)])[0].score("fnmr").value > 0


def test_all_protocols_share_one_pass(world, monkeypatch):
    passes, scan = [], survey._scan
    monkeypatch.setattr(survey, "_scan", lambda *arguments: passes.append(scan(*arguments)))
    wanted = [
        Evaluation(name, rate, True, True) for name in ("tar", "rates", "allpairs") for rate in (0.1, 0.01)
    ]
    evaluate(*world[:2], wanted)
    assert len(passes) == 1


@pytest.mark.parametrize(
    ("evaluation", "message"),
    [
        (Evaluation("rates", 0.1, threshold="validation"), "needs a validation set"),
        (Evaluation("tar", 0.1, threshold=0.3), "sets its own thresholds"),
        (Evaluation("rates", 0.1, threshold=0.3, remedy="faircal"), "cannot be given a cosine"),
        (Evaluation("rates", 0.1, remedy="group_thresholds", halves=True), "needs groups"),
        (Evaluation("rates", 0.1, remedy="fair", halves=True), "not a known remedy"),
    ],
)
def test_what_cannot_be_fitted_is_refused(world, evaluation, message):
    with pytest.raises(InputError, match=message):
        evaluate(world[0], replace(world[1], group=None), [evaluation])
