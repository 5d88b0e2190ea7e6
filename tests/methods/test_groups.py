"""The methods that train on group labels, and how the adaptive losses go with every method."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fairtrain.data.faceset import Attribute
from fairtrain.errors import InputError
from fairtrain.methods import METHODS
from fairtrain.training.schedule import check
from orchestrator.spec.study import load_study
from tests.losses.files import cases
from tests.training.runs import faces, setup, train, trainer, whole_and_resumed

NAMES = "abcdefgh"


def steps(case):
    """The file's two batches, as a method sees them."""
    loss, groups = case.loss("cosface"), case.tensor("identity_group")
    names = NAMES[: len(case.file["group_sizes"])]
    for x, y in zip(case.tensor("x").detach(), case.tensor("y"), strict=True):
        step = SimpleNamespace(
            loss=loss, embeddings=x.requires_grad_(), labels=y, groups=groups[y], logged={}
        )
        step.group_names, step.classify = names, lambda x=x, y=y: loss(x, y)
        yield step


def method(name, **settings):
    return METHODS[name](METHODS.settings(name, **settings), 2, 2)


@cases("groupdro")
def test_groupdro_matches_the_reference(case):
    dro, found = method("groupdro", step_size=case.scalar("eta")), []
    dro.log_weights = case.tensor("q_before")[0].detach().log()
    for step in steps(case):
        value = dro.objective(step)
        weights = torch.stack([step.logged[f"q/{name}"] for name in step.group_names])
        found.append((value, weights, *torch.autograd.grad(value, (step.embeddings, step.loss.prototypes))))
    case.expect(
        **dict(
            zip(
                ["loss", "q_after", "grad_x", "grad_W"],
                map(torch.stack, zip(*found, strict=True)),
                strict=True,
            )
        )
    )


@cases("groupdro")
def test_reweighting_and_group_margins_match_the_reference(case):
    sizes, reweight = case.file["group_sizes"].astype(int), method("reweight")
    labels = np.repeat(np.arange(len(sizes)), sizes)
    data = replace(
        faces(len(labels), len(sizes)),
        labels=labels,
        attributes={"race": Attribute(labels, tuple(NAMES[: len(sizes)]))},
    )
    reweight.begin_epoch(SimpleNamespace(faces=data, device="cpu"))
    margins = method(
        "group_margins", margins=dict(zip(NAMES, case.file["group_margins"].tolist(), strict=False))
    )
    case.expect(1e-6, loss_reweighted=torch.stack(list(map(reweight.objective, steps(case)))))
    case.expect(loss_group_margins=torch.stack(list(map(margins.objective, steps(case)))))


@pytest.mark.parametrize("loss", ["arcface", "cosface"])
def test_groups_with_the_losss_own_margin_train_as_the_baseline_does(loss):
    plain = train(trainer(loss=loss), 1)
    same = train(trainer("group_margins", loss, margins={"b": plain.setup.loss.margin}), 1)
    torch.testing.assert_close(same.model.state_dict(), plain.model.state_dict(), atol=1e-4, rtol=1e-4)


def test_groupdro_balances_its_batches_unless_told_otherwise():
    study = {
        "base": {"method": {"name": "groupdro"}},
        "variants": {"A": {}, "B": {"train.sampler": "shuffle"}},
    }
    assert [row.settings.train.sampler for row in load_study(study).lines] == ["groups", "shuffle"]
    assert setup("groupdro").train.sampler == "groups"


@pytest.mark.parametrize(
    ("name", "loss", "settings"),
    [
        ("groupdro", "adaface", {}),
        ("reweight", "magface", {}),
        ("mixup", "curricularface", {}),
        ("mixfair", "elastic_cosface", {}),
        *(
            ("invreg", loss, {"source": "random"})
            for loss in ("elastic_arcface", "curricularface", "magface")
        ),
    ],
)
def test_state_survives_a_resume(name, loss, settings):
    whole, resumed = whole_and_resumed(lambda: trainer(name, loss, **settings))
    assert whole == resumed


def test_magface_trains_the_norms_and_its_regulariser_is_added_once():
    with_it, without = trainer("mixup", "magface"), trainer("mixup", "magface")
    terms = []
    with_it.loss.regulariser = lambda x, own=with_it.loss.regulariser: terms.append(own(x)) or terms[-1]
    without.loss.regulariser = lambda _: None
    for run in with_it, without:
        next(run.train_epoch())
    (term,) = terms
    torch.testing.assert_close(with_it._log.series["loss"][0] - without._log.series["loss"][0], term.detach())
    assert (with_it.model.features.weight != 1).all()


@pytest.mark.parametrize(
    ("run", "data", "message"),
    [
        (setup("groupdro", train={"sampler": "shuffle"}), faces(attributes=False), "has no groups"),
        (setup("reweight", train={"sampler": "groups"}), None, "Use one of the two"),
        (setup("group_margins", "adaface", margins={"a": 0.1}), None, "cosface or arcface"),
        (setup("group_margins"), None, "needs method.margins"),
        (setup("group_margins", margins={"d": 0.1}), faces(), "Choose from: a, b, c"),
        (setup("mixfair", "adaface"), None, "shifts CosFace's margin"),
    ],
)
def test_what_does_not_go_together_is_refused(run, data, message):
    with pytest.raises(InputError, match=message):
        check(run, data, 1)
