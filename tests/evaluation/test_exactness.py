"""The block-wise counts against counting every pair, at sizes that force every route through the scan."""

import tracemalloc

import numpy as np
import pytest
import torch

from fairtrain.data.faceset import Pairs, Templates
from fairtrain.evaluation import People, all_pairs, error_rates, masked_tar, tar_at_far, template_tar
from fairtrain.evaluation.counting import bands, scanning, survey
from fairtrain.evaluation.counting.cosines import cosine_matrix, cosines, unit_rows
from fairtrain.evaluation.hard_pairs import hard_pairs
from tests.evaluation.plain import equal_error_rate


def faces(kind, images=300):
    random = np.random.default_rng(0)
    labels = random.integers(images // 4, size=images)
    embeddings = random.normal(size=(images, 16))[labels] + 0.7 * random.normal(size=(images, 16))
    if kind == "ties":
        embeddings = np.sign(embeddings[:, :7])
    elif kind == "crowded":
        embeddings += 30
    elif kind == "collapsed":
        embeddings[:] = embeddings[0]
    elif kind == "one big identity":
        labels[: images // 2] = 0
    return embeddings, labels


def count_every_pair(embeddings, labels, rate, counted=True):
    unit = unit_rows(embeddings)
    scores, same = cosine_matrix(unit, unit), labels[:, None] == labels
    once = np.triu(np.ones_like(same), 1) & counted
    impostors = np.sort(scores[once & ~same])[::-1]
    threshold = impostors[int(rate * len(impostors) + 1e-9)]
    return threshold, (scores > threshold) & once, same & once


@pytest.fixture(params=["bfloat16", "float32", "tensors, as on a GPU", "not held"])
def route(request, monkeypatch):
    monkeypatch.setitem(scanning.TILE, "cpu", 77)
    monkeypatch.setattr(bands, "_FEW_PAIRS", 50)
    coarse = torch.bfloat16 if request.param == "bfloat16" else None
    monkeypatch.setattr(scanning, "_coarse_type", lambda device: coarse)
    monkeypatch.setattr(survey, "_COARSE_SHARE", 2)
    if request.param == "not held":
        monkeypatch.setattr(bands, "HELD_PAIRS", 20)
    elif request.param.startswith("tensors"):
        monkeypatch.setattr(
            scanning,
            "_operands",
            lambda people, _: (torch.from_numpy(people.unit).double(), 0.0),
        )


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("rate", [0, 1e-3, 0.05, 0.9])
@pytest.mark.parametrize("kind", ["plain", "ties", "crowded", "collapsed", "one big identity"])
def test_all_pairs_matches_counting_every_pair(kind, rate):
    embeddings, labels = faces(kind)
    threshold, accepted, genuine = count_every_pair(embeddings, labels, rate)
    people, false = People.of(embeddings, labels, labels % 3), accepted & ~genuine
    result = all_pairs(people, rate, intervals=True)
    if kind in ("ties", "collapsed"):
        # These give no scores, but the counts behind them must still be right.
        (counts,) = survey.survey(people, [survey.Cut(rate=rate, intervals=True)])
        assert (counts.threshold, counts.false_accepts) == (threshold, false.sum())
        assert counts.true_accepts == (accepted & genuine).sum()
        return
    _, dense, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    ifpr = np.bincount(dense, false.sum(0) + false.sum(1)) / (sizes * (len(labels) - sizes))
    assert result.score("threshold").value == threshold
    assert result.arrays["accepts"].tolist() == [(accepted & genuine).sum(), false.sum()]
    assert np.array_equal(result.arrays["ifpr"], ifpr if rate else ifpr * np.nan, equal_nan=True)
    assert all(score.low <= score.value <= score.high for score in result.scores if score.low is not None)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("kind", ["plain", "ties", "crowded", "one big identity"])
def test_error_rates_match_counting_every_pair(kind):
    embeddings, labels = faces(kind)
    groups = np.array(["a", "b", "c", ""])[labels % 4]
    threshold, accepted, genuine = count_every_pair(embeddings, labels, 0.05)
    people = People.of(embeddings, labels, groups)
    result = error_rates(people, 0, intervals=True, threshold=threshold)
    scores = cosine_matrix(*[unit_rows(embeddings)] * 2)
    impostor = np.triu(labels[:, None] != labels)
    for index, name in enumerate("abc"):
        own = np.outer(groups == name, groups == name)
        assert result.score("fmr", name).value == accepted[own & impostor].mean()
        assert result.score("fnmr", name).value == (~accepted)[own & genuine].mean()
        want = equal_error_rate(scores[own & genuine], scores[own & impostor])
        assert result.score("eer", name).value == pytest.approx(want, abs=1e-12)
        across = np.outer(groups == name, groups == "a")
        for key, chosen in (("matrix_false_matches", impostor & accepted), ("matrix_pairs", impostor)):
            assert result.arrays[key][index, 0] == chosen[across | across.T].sum()
        sizes = result.arrays["histograms"][index].sum(1)
        assert sizes.tolist() == [(own & genuine).sum(), (own & impostor).sum()]
    assert result.score("eer").value == pytest.approx(
        equal_error_rate(scores[genuine], scores[impostor]), abs=1e-12
    )
    assert result.score("false_matches").value == (accepted & impostor).sum()


@pytest.mark.usefixtures("route")
def test_masked_tar_compares_only_masked_with_unmasked():
    embeddings, labels = faces("plain")
    masked = np.arange(len(labels)) % 5 == 0
    _, accepted, genuine = count_every_pair(embeddings, labels, 0.01, masked[:, None] != masked)
    result = masked_tar(People.of(embeddings, labels), masked, 0.01, intervals=True)
    assert result.score("masked_tar").value == accepted[genuine].mean()


@pytest.mark.parametrize("ends", [(0.9, 0.99), (-0.9, -0.5)])
def test_a_sample_that_misleads_changes_nothing(monkeypatch, ends):
    embeddings, labels = faces("plain")
    brackets = iter([ends, (scanning.BOTTOM, scanning.TOP)])
    monkeypatch.setattr(bands.Sample, "bracket", lambda *_: next(brackets))
    threshold = all_pairs(People.of(embeddings, labels), 0.1).score("threshold").value
    assert threshold == count_every_pair(embeddings, labels, 0.1)[0]


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("width", [2, 64, 2048])
def test_a_rough_product_keeps_to_its_margin(width, coarse, monkeypatch):
    monkeypatch.setattr(scanning, "_coarse_type", lambda device: torch.bfloat16)
    random = np.random.default_rng(width)
    people = People.of(
        random.choice([-1.0, 1.004], (400, width)) + 0.01 * random.normal(size=(400, width)), range(400)
    )
    exact, once = cosine_matrix(people.unit, people.unit), np.triu(np.ones((400, 400), bool), 1)
    (tile,) = scanning.impostor_tiles(people, coarse)
    for limit in np.sort(exact[once])[::-1][[0, 7, 300]]:
        assert tile.perhaps_above(limit)[once & (exact >= limit)].all()
        assert not tile.surely_above(limit)[~once | (exact <= limit)].any()


def test_a_cosine_does_not_depend_on_how_it_is_computed():
    unit = unit_rows(np.random.default_rng(0).normal(size=(200, 512)))
    first, second = np.arange(100), np.arange(100, 200)
    assert np.array_equal(cosines(unit, first, second), cosine_matrix(unit, unit)[first, second])
    assert np.array_equal(cosines(unit, first, second), cosines(unit[:, ::-1], second, first))


def test_order_scale_and_type_of_the_input_change_nothing():
    embeddings, labels = faces("plain")
    order = np.random.default_rng(1).permutation(len(labels))
    want = tar_at_far(People.of(embeddings, labels, labels % 2), 0.01, intervals=True).scores
    huge = torch.tensor(embeddings[order] * 2.0**900, requires_grad=True)
    people = People.of(huge, torch.tensor(labels[order]), torch.tensor(labels[order] % 2))
    assert tar_at_far(people, 0.01, intervals=True).scores == want


def test_memory_does_not_follow_the_rate():
    peaks = []
    for rate in (1e-5, 0.5):
        people = People.of(*faces("plain", 4000))
        tracemalloc.start()
        all_pairs(people, rate, intervals=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]  # the 4 million accepted pairs would take four times that


def test_hard_pairs_are_each_groups_extremes():
    embeddings, labels = faces("plain")
    found = hard_pairs(People.of(embeddings, labels, labels % 2), count=3).arrays
    unit = unit_rows(embeddings)
    scores, same = cosine_matrix(unit, unit), labels[:, None] == labels
    assert np.array_equal(scores[found["first"], found["second"]], found["score"])
    assert np.allclose(found["embeddings"], unit, atol=1e-3)
    for group in (0, 1):
        within = np.triu(np.outer(labels % 2 == group, labels % 2 == group), 1)
        want = [*np.sort(scores[within & same])[:3], *np.sort(scores[within & ~same])[:-4:-1]]
        assert found["score"][found["group"] == group].tolist() == want


@pytest.mark.parametrize("gap", [7, 10**9])
def test_templates_are_looked_up_by_their_sparse_ids(gap):
    embeddings, labels = faces("plain")
    ids = np.random.default_rng(2).permutation(len(labels)) * gap + 3
    first, second = np.triu_indices(len(labels), 1)
    pairs = Pairs(ids[first], ids[second], labels[first] == labels[second])
    templates = Templates(ids, ids, np.ones(len(ids)), lambda: (pairs, ""))
    for rate, result in zip([1e-3, 0.1], template_tar(embeddings, templates, [1e-3, 0.1]), strict=True):
        _, accepted, genuine = count_every_pair(embeddings, labels, rate)
        assert result.score("template_tar").value == accepted[genuine].mean()
    with pytest.raises(ValueError, match=r"template .* has no images"):
        template_tar(embeddings, Templates(ids + 1, ids, np.ones(len(ids)), lambda: (pairs, "")), [0.1])


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_scores():
    embeddings, labels = faces("plain", 6000)
    cpu, gpu = (all_pairs(People.of(embeddings, labels, device=device), 1e-3) for device in ("cpu", "cuda"))
    assert cpu.scores == gpu.scores
