import math

import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from benchmarks import plain
from fairtrain.losses import LOSSES, Loss, head
from fairtrain.methods.invreg import invariance_penalty
from tests.losses.files import STATE, cases

MARGIN_LOSSES = ["normsoftmax", "cosface", "arcface", "cifp_cosface", "cifp_arcface"]
MARGIN_LOSSES += ["adaface", "curricularface", "magface", "elastic_arcface", "elastic_cosface"]


def build(name, size, identities):
    torch.manual_seed(0)
    return LOSSES[name](LOSSES.settings(name), size, identities)


@cases("loss_")
def test_losses_match_the_reference(case):
    loss = case.loss(
        next(name for name in LOSSES if case.name.startswith(f"loss_{name.removesuffix('face')}"))
    )
    x, y = case.tensor("x"), case.tensor("y")
    value = loss(x, y).values.mean() + (loss.regulariser(x) or 0)
    case.expect(**{f"{STATE[name]}_after": state for name, state in loss.named_buffers()})
    value.backward()
    case.expect(loss=value, logits=loss.logits(x, y), grad_x=x.grad, grad_W=loss.prototypes.grad)
    if "grad_bias" in case.file:
        case.expect(grad_bias=loss.bias.grad)


@pytest.mark.parametrize(("batch", "identities"), [(2, 2), (3, 200), (40, 3), (17, 61)])
@pytest.mark.parametrize(
    ("name", "logits"), [("arcface", plain.arcface_logits), ("cifp_arcface", plain.cifp_logits)]
)
def test_the_tiled_head_matches_plain_autograd(monkeypatch, name, logits, batch, identities):
    monkeypatch.setattr(head, "CPU_TILE", 7 * batch)
    loss = build(name, 6, identities).double()
    labels, partitions = torch.randint(identities, (batch,)), torch.randint(3, (2, identities))
    x = (normalize(loss.prototypes.detach())[labels] + 0.4 * torch.randn(batch, 6)).requires_grad_()
    losses, z = loss(x, labels), logits(x, loss.prototypes, labels, loss.settings.scale, 0.4)
    got = losses.values.mean() + invariance_penalty(losses, partitions[:, labels], 3, "irmv1")
    want = cross_entropy(z, labels) + plain.irmv1_penalty(z, labels, partitions, 3)
    got, want = ((value, *torch.autograd.grad(value, (x, loss.prototypes))) for value in (got, want))
    torch.testing.assert_close(got, want, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", MARGIN_LOSSES)
def test_a_loss_given_only_by_its_logits_gets_the_same_values_and_slopes(name):
    loss = build(name, 6, 9).double()
    x, labels = torch.randn(12, 6).double(), torch.randint(9, (12,))
    loss(x.requires_grad_(), labels)  # so that any state is not at its start

    def outputs(forward):
        torch.manual_seed(0)
        values, slopes = forward(loss, x, labels)
        return values, slopes, torch.autograd.grad(values.sum() + slopes.square().sum(), (x, loss.prototypes))

    torch.testing.assert_close(outputs(type(loss).forward), outputs(Loss.forward))


@pytest.mark.parametrize("name", ["adaface", "curricularface"])
def test_state_moves_once_a_batch_and_only_in_training_on_finite_values(name):
    once, loss = build(name, 6, 9), build(name, 6, 9)
    x, labels = torch.randn(12, 6), torch.randint(9, (12,))
    once(x, labels)
    loss.eval()(x, labels)
    loss.train()(x * math.nan, labels)
    with loss.one_batch():
        loss(x, labels)
        loss(x, labels.flip(0))
    torch.testing.assert_close(loss.state_dict(), once.state_dict())
    assert all(
        not torch.equal(*pair) for pair in zip(loss.buffers(), build(name, 6, 9).buffers(), strict=True)
    )


@pytest.mark.parametrize("plus", [False, True])
def test_elastic_margins_are_normal_and_plus_gives_hard_images_the_large_ones(plus):
    torch.manual_seed(0)
    cosines = torch.randperm(20_000) / 20_000
    margins = LOSSES["elastic_arcface"](LOSSES.settings("elastic_arcface", plus=plus), 2, 2).draw(cosines)
    assert (margins.mean().item(), margins.std().item()) == pytest.approx((0.5, 0.05), abs=2e-3)
    assert (margins[cosines.argsort()].diff() <= 0).all() == plus


@pytest.mark.parametrize("precision", [None, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", MARGIN_LOSSES)
def test_cosines_of_one_and_minus_one_give_finite_gradients(name, precision):
    loss = build(name, 8, 20)
    loss.prototypes.data[0] = torch.eye(8)[0]  # exactly ±1, while the others round to either side
    labels = torch.arange(20).repeat(2)
    x = torch.cat([loss.prototypes.detach(), -loss.prototypes.detach()]).requires_grad_()
    with torch.autocast("cpu", precision, enabled=precision is not None):
        losses = loss(x, labels)
    (losses.values.mean() + losses.slopes.square().mean()).backward()
    assert all(values.isfinite().all() for values in (*losses, x.grad, loss.prototypes.grad))


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_large_labels_get_their_margin_under_mixed_precision(precision):
    loss = build("cosface", 4, 70_001)
    x, labels = torch.randn(3, 4).to(precision), torch.tensor([257, 2_049, 70_000])
    cosines = normalize(x.float()) @ normalize(loss.prototypes).T
    with torch.autocast("cpu", precision):
        logits, losses = loss.logits(x, labels), loss(x, labels)
    assert (cosines - logits / loss.settings.scale > 0.3).nonzero()[:, 1].tolist() == labels.tolist()
    torch.testing.assert_close(losses.values, cross_entropy(logits, labels, reduction="none"))


def test_cifp_without_eligible_rivals_is_its_base_loss():
    cifp, cosface = build("cifp_cosface", 8, 5), build("cosface", 8, 5)
    x, labels = -cifp.prototypes.detach(), torch.arange(5)
    torch.testing.assert_close(cifp(x, labels), cosface(x, labels))


def test_prototypes_start_as_either_paper_has_them():
    normal = build("cosface", 100, 500).prototypes
    xavier = LOSSES["cosface"](LOSSES.settings("cosface", prototype_init="xavier"), 100, 500).prototypes
    assert normal.std().item() == pytest.approx(0.01, rel=0.05)
    assert xavier.abs().max().item() == pytest.approx(math.sqrt(6 / 600), rel=0.01)
