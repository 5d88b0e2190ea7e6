import copy
import math

import pytest
import torch
from pydantic import ValidationError
from torch import nn

from fairtrain.errors import DivergedError
from fairtrain.methods.base import Batch
from fairtrain.training.settings import TrainSettings
from tests.training.runs import comparable, through_a_file, train, trainer, whole_and_resumed

STEPS = 4  # in an epoch of `trainer()`


def rates(**settings):
    run = trainer(train={"epochs": 10, **settings})
    return [run._optimiser.lr_at(step) / run.setup.train.lr for step in range(run.epochs * STEPS)]


def test_the_rate_drops_at_fractions_of_the_schedule():
    assert rates(lr_drops=[0.2, 0.5], extra_epochs=1) == pytest.approx([1] * 8 + [0.1] * 12 + [0.01] * 24)


@pytest.mark.parametrize("warmup", [0, 0.25, 2])
@pytest.mark.parametrize(
    ("schedule", "after"),
    [
        ("linear", lambda k, w, n: (n - k) / (n - w)),
        ("cosine", lambda k, w, n: (1 + math.cos(math.pi * (k - w) / (n - w))) / 2),
        ("step", lambda k, w, n: 0.1 ** ((k >= 18) + (k >= 32) + (k >= 37))),
    ],
)
def test_a_schedule_rises_from_0_and_then_follows_its_formula(schedule, after, warmup):
    w, n = warmup * STEPS, 10 * STEPS
    expected = [k / w if k < w else after(k, w, n) for k in range(n)]
    assert rates(schedule=schedule, warmup_epochs=warmup) == pytest.approx(expected, abs=1e-9)


def test_a_warm_up_is_cut_to_fit_a_short_run():
    assert rates(epochs=1, warmup_epochs=2, schedule="cosine") == pytest.approx(
        [0, 1 / 3, 2 / 3, 1], abs=1e-9
    )


def test_extra_epochs_at_a_rate_of_0_are_refused():
    with pytest.raises(ValidationError, match="rate of 0"):
        TrainSettings(schedule="cosine", extra_epochs=1)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_updates_are_those_of_a_plain_loop(optimizer):
    settings = {"optimizer": optimizer, "lr": 0.01, "backbone_lr": 0.001, "weight_decay": 0.3, "lr_drops": []}
    run = trainer(train=settings | {"no_decay": "norms_and_biases", "clip_norm": 0.5})
    run.model.dropout.p = 0
    model, loss = copy.deepcopy(run.model), copy.deepcopy(run.loss)
    groups = [
        {"params": [each], "lr": 0.001 if "trunk" in name else 0.01, "weight_decay": 0.3 * (each.dim() > 1)}
        for name, each in [*model.named_parameters(), *loss.named_parameters()]
    ]
    plain = torch.optim.SGD(groups, momentum=0.9) if optimizer == "sgd" else torch.optim.AdamW(groups)
    generator = torch.Generator().manual_seed(0)
    for _ in range(3):
        images, labels = torch.randn(8, 3, 8, 8, generator=generator), torch.arange(8)
        run.train_step(Batch.of(images, labels))
        plain.zero_grad()
        loss(model(images), labels).values.mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        plain.step()
    for name in ("trunk.0.weight", "trunk.1.weight", "fc.weight", "features.bias"):
        torch.testing.assert_close(run.model.get_parameter(name), model.get_parameter(name))
    torch.testing.assert_close(run.loss.prototypes, loss.prototypes)


@pytest.mark.parametrize(("choice", "spared"), [("none", 0), ("norms", 7), ("norms_and_biases", 8)])
def test_decay_spares_what_it_is_told_to(choice, spared):
    groups = trainer(train={"no_decay": choice})._optimiser._optimiser.param_groups
    assert sum(len(group["params"]) for group in groups if not group["weight_decay"]) == spared


def test_accumulation_averages_the_gradients_of_the_parts():
    run = trainer(train={"accumulate": 2, "clip_norm": None, "weight_decay": 0})
    run.model.dropout.p = 0
    model, loss = copy.deepcopy(run.model), copy.deepcopy(run.loss)
    images, labels = torch.randn(2, 4, 3, 8, 8), torch.arange(8).view(2, 4)
    value = run.train_step(*map(Batch.of, images, labels))
    (
        expected := sum(loss(model(x), y).values.mean() for x, y in zip(images, labels, strict=True)) / 2
    ).backward()
    torch.testing.assert_close(value, expected.detach())
    torch.testing.assert_close(run.model.fc.weight, model.fc.weight - 0.1 * model.fc.weight.grad)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_resuming_is_exact_with_every_option_on(precision):
    settings = {"optimizer": "adamw", "lr": 0.01, "backbone_lr": 0.003, "no_decay": "norms", "accumulate": 2}
    settings |= {"schedule": "cosine", "warmup_epochs": 1.25, "sampler": "groups_and_identities"}
    settings |= {"crop": 0.3, "rescale": 0.3, "photometric": 0.5, "min_steps": 6, "precision": precision}
    whole, resumed = whole_and_resumed(lambda: trainer("mixfair", train=settings))
    assert whole == resumed


def test_a_state_in_the_earlier_layout_carries_on():
    state = train(trainer(), 1).state_dict()
    momentum = {name: own["momentum_buffer"] for name, own in state["optimiser"]["parameters"].items()}
    state["optimiser"] = {"momentum": momentum, "scale": torch.tensor(1.0), "good_steps": torch.tensor(0.0)}
    del state["best"]
    (resumed := trainer()).load_state_dict(through_a_file(state))
    assert comparable(train(resumed).state_dict()) == comparable(train(trainer()).state_dict())


def test_the_scaler_does_not_skip_for_ever():
    run = trainer(train={"precision": "float16", "epochs": 6})
    run.loss.prototypes.register_hook(lambda gradient: gradient * math.nan)
    with pytest.raises(DivergedError, match="gradients are not finite"):
        train(run)
