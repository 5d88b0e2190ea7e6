import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from benchmarks import plain
from fairtrain.errors import InputError
from fairtrain.losses import Losses
from fairtrain.methods.invreg import InvRegSettings, invariance_penalty, learn_partition, symmetric
from fairtrain.methods.invreg.learning import Twos
from fairtrain.methods.invreg.objective import PartitionBatch, Positives
from fairtrain.methods.invreg.records import agreement

CPU = torch.device("cpu")
PEOPLE = np.arange(128)
LABELS = PEOPLE.repeat(4)
FIRST, SECOND = PEOPLE % 2, PEOPLE // 2 % 2


def embeddings(first=0.0, second=0.0):
    """Noisy identities, moved apart by two balanced attributes of the given strengths."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((len(PEOPLE), 64))
    for strength, attribute in (first, FIRST), (second, SECOND):
        centres += strength * np.outer(2 * attribute - 1, random.standard_normal(64))
    return torch.from_numpy(centres[LABELS] + random.standard_normal((len(LABELS), 64))).float()


def learn(features, earlier=(), **settings):
    partition, _ = learn_partition(
        features, LABELS, InvRegSettings(**settings), np.random.default_rng(0), earlier
    )
    return partition.numpy()


def test_a_planted_attribute_is_recovered():
    assert agreement(learn(embeddings(first=1)), FIRST) > 0.9


def test_nothing_is_recovered_when_nothing_is_planted():
    assert agreement(learn(embeddings()), FIRST) < 0.65


def test_the_principal_start_finds_the_strongest_attribute_and_then_the_next():
    features = embeddings(first=1, second=0.7)
    first = learn(features, start="principal")
    assert agreement(first, FIRST) > 0.9
    assert agreement(learn(features, [torch.from_numpy(first)], start="principal"), SECOND) > 0.9


def test_the_objective_over_strips_matches_the_formula(monkeypatch):
    monkeypatch.setattr(symmetric, "CPU_STRIP", 7)
    torch.manual_seed(0)
    labels, units = torch.randint(25, (45,)), normalize(torch.randn(45, 5).double())
    logits = torch.randn(25, 3).double().requires_grad_()
    got = PartitionBatch(units, Positives(labels.numpy(), CPU), "variance").terms(logits).objective(0.7)
    want = plain.partition_objective(units, labels, logits, 0.7)
    torch.testing.assert_close(*((value, *torch.autograd.grad(value, logits)) for value in (got, want)))


@pytest.mark.parametrize("penalty", ["variance", "irmv1"])
def test_a_subset_that_has_all_but_emptied_keeps_the_objective_finite(penalty):
    torch.manual_seed(0)
    logits = torch.tensor([[-60.0, 60, -60], [60, -60, -60], [60, -60, -60]], requires_grad=True)
    batch = PartitionBatch(normalize(torch.randn(6, 5)), Positives(np.arange(3).repeat(2), CPU), penalty)
    objective = batch.terms(logits).objective(0.2)
    objective.backward()
    assert objective.isfinite() and logits.grad.isfinite().all()


def test_batches_are_twos_of_one_identity_drawn_afresh():
    labels = np.array([3, 0, 1, 0, 2, 1, 0, 3, 3, 3])
    batches = [rows.numpy() for rows, _ in Twos(labels, 100, np.random.default_rng(0), CPU).epoch()]
    assert len(batches) == 20
    for rows in batches:
        assert len(set(rows)) == 8 and (labels[rows[::2]] == labels[rows[1::2]]).all()
    assert set(np.concatenate(batches)) == set(range(10)) - {4}  # the odd image out changes


def test_identities_with_one_image_each_are_refused():
    with pytest.raises(InputError, match="two or more images"):
        learn_partition(torch.ones(5, 4), np.arange(5), InvRegSettings(), np.random.default_rng(0))


def test_agreement_ignores_how_subsets_are_numbered():
    assert agreement(np.array([0, 0, 1, 1, 2, 2]), np.array([2, 2, 0, 0, 1, 0])) == 5 / 6


def test_rex_leaves_out_empty_subsets_and_images_without_one():
    losses = Losses(torch.tensor([1.0, 3, 6, 100]), torch.zeros(4))
    assert invariance_penalty(losses, torch.tensor([[0, 0, 2, -1]]), 3, "rex") == 8
    assert invariance_penalty(losses, torch.tensor([[1, 1, 1, 1]]), 3, "rex") == 0
