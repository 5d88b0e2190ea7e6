import numpy as np
import pytest

from fairtrain.data.faceset import Pairs
from fairtrain.data.lfw import read_pairs
from fairtrain.errors import InputError
from fairtrain.evaluation import pair_accuracy
from tests.data.layouts import put

SAME = np.arange(200) < 100


def accuracy(embeddings, order):
    pairs = Pairs(order, order + 200, SAME[order])
    return pair_accuracy(embeddings, pairs, identities=np.arange(400) // 4).score("accuracy")


@pytest.fixture
def embeddings():
    first, noise = np.random.default_rng(0).normal(size=(2, 200, 8))
    return np.vstack([first, first * SAME[:, None] + noise])


def test_a_list_sorted_by_kind_scores_as_its_ten_folds_do(embeddings):
    in_folds = np.arange(200).reshape(2, 10, 10).transpose(1, 0, 2).ravel()
    by_kind, folded = accuracy(embeddings, np.arange(200)), accuracy(embeddings, in_folds)
    assert (by_kind.value, by_kind.low, by_kind.high) == (folded.value, folded.low, folded.high)
    assert "a tenth of each kind" in by_kind.note


def test_accuracy_needs_both_kinds_and_embeddings_that_differ(embeddings):
    assert accuracy(embeddings, np.arange(100)).value is None
    assert accuracy(np.ones_like(embeddings), np.arange(200)).value is None


@pytest.mark.parametrize("header", ["2", "2,,,", "Development pairs\n2", "1 2"])
def test_a_list_must_keep_its_headers_promise(header, tmp_path):
    lines = [header, "Al 1 2", "Bo 1 2", "Al 1 Bo 1", "Al 2 Bo 2"]
    text = "\n".join(lines).replace(" ", ",")
    assert len(read_pairs(put(tmp_path / "pairs.txt", text), [])) == 4
    with pytest.raises(InputError, match="3 pairs, and its first line promises 4"):
        read_pairs(put(tmp_path / "pairs.txt", text.rpartition("\n")[0]), [])


def test_one_person_is_no_impostor_pair(tmp_path):
    with pytest.raises(InputError, match='line 2: four fields list two people, but both are "Al"'):
        read_pairs(put(tmp_path / "pairs.txt", "Al 1 2\nAl 1 al 2"), [])
