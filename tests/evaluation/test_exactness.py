"""The block-wise counts against counting every pair, at sizes that force every route through the scan."""

import tracemalloc

import numpy as np
import pytest
import torch

from fairtrain.data.faceset import Pairs, Templates
from fairtrain.evaluation import People, all_pairs, masked_tar, scanning, tar_at_far, template_tar
from fairtrain.evaluation.cosines import cosine_matrix, cosines, unit_rows
from fairtrain.evaluation.hard_pairs import hard_pairs
from fairtrain.evaluation.verification import count_accepts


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


@pytest.fixture(params=["bfloat16", "float32", "not held"])
def route(request, monkeypatch):
    monkeypatch.setitem(scanning.TILE, "cpu", 77)
    if request.param == "not held":
        monkeypatch.setattr(scanning, "HELD_PAIRS", 20)
    else:
        monkeypatch.setattr(scanning, "_rough_type", lambda device: getattr(torch, request.param))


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
        counts = count_accepts(people, rate, intervals=True)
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
def test_masked_tar_compares_only_masked_with_unmasked():
    embeddings, labels = faces("plain")
    masked = np.arange(len(labels)) % 5 == 0
    _, accepted, genuine = count_every_pair(embeddings, labels, 0.01, masked[:, None] != masked)
    result = masked_tar(People.of(embeddings, labels), masked, 0.01, intervals=True)
    assert result.score("masked_tar").value == accepted[genuine].mean()


def test_a_sample_that_promises_too_high_a_floor_changes_nothing(monkeypatch):
    embeddings, labels = faces("plain")
    monkeypatch.setattr(scanning, "_floors", lambda people, count: iter([0.99, 0.9, -np.inf]))
    threshold = all_pairs(People.of(embeddings, labels), 0.1).score("threshold").value
    assert threshold == count_every_pair(embeddings, labels, 0.1)[0]


@pytest.mark.parametrize("width", [2, 64, 2048])
def test_the_rough_product_loses_no_pair_at_the_floor(width):
    random = np.random.default_rng(width)
    people = People.of(
        random.choice([-1.0, 1.004], (400, width)) + 0.01 * random.normal(size=(400, width)), range(400)
    )
    scores = np.sort(cosine_matrix(people.unit, people.unit)[np.triu_indices(400, 1)])[::-1]
    for rank in (0, 7, 300):
        assert sum(len(block.score) for block in scanning._impostors_from(people, scores[rank])) > rank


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


def test_memory_does_not_grow_with_the_number_of_accepted_pairs(monkeypatch):
    monkeypatch.setitem(scanning.TILE, "cpu", 128)
    monkeypatch.setattr(scanning, "HELD_PAIRS", 1000)
    peaks = []
    for images in (500, 2000):
        people = People.of(*faces("plain", images))
        tracemalloc.start()
        all_pairs(people, 0.5)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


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
