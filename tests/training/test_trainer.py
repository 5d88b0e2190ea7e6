import math
from functools import partial

import pytest
import torch

from fairtrain.errors import DivergedError, InputError
from fairtrain.losses import LOSSES
from fairtrain.methods.base import Batch
from fairtrain.training.trainer import Trainer, restore_network
from tests.training.runs import (
    QUICK_PASS,
    comparable,
    faces,
    setup,
    spoil_loss,
    through_a_file,
    train,
    trainer,
    whole_and_resumed,
)

RANDOM = {"method": "invreg", "source": "random"}
PASS = {"method": "pass", **QUICK_PASS}
RUNS = [
    *({"loss": name} for name in LOSSES),
    {"method": "invreg", "loss": "cifp_arcface", "partitions": 1},
    RANDOM | {"penalty": "rex", "keep": "latest"},
    {"method": "mixfair", "fp_margin": True},
    {"method": "mixup"},
    {"method": "manifold_mixup", "train": {"precision": "bfloat16"}},
    {"train": {"precision": "float16"}},
    {"train": {"momentum": 0, "clip_norm": None}},
    PASS,
]


@pytest.mark.parametrize("run", RUNS, ids=str)
def test_resuming_within_an_epoch_is_bit_identical(run):
    whole, resumed = whole_and_resumed(partial(trainer, **run))
    assert whole == resumed


def test_resuming_after_an_epochs_last_step_is_bit_identical():
    whole, resumed = whole_and_resumed(partial(trainer, **RANDOM), steps=4)
    assert whole == resumed


@pytest.mark.parametrize(
    ("first", "epochs", "second"),
    [
        ({}, 1, RANDOM),
        (RANDOM, 1, {}),
        ({}, 3, PASS),
        (PASS, 2, {}),
        ({}, 3, {"method": "invreg", "weight": 0}),
        (RANDOM | {"partitions": 2}, 2, RANDOM),
        (RANDOM, 3, RANDOM | {"train": {"extra_epochs": 1}}),
    ],
)
def test_a_run_can_start_from_another_with_the_same_prefix(first, epochs, second):
    branch = trainer(**second)
    branch.load_state_dict(through_a_file(train(trainer(**first), epochs).state_dict()))
    assert comparable(train(branch).state_dict()) == comparable(train(trainer(**second)).state_dict())


def test_runs_with_one_seed_see_the_same_batches_whatever_their_method():
    def seen(**settings):
        run, batches = trainer(**settings), []
        step = run.train_step
        run.train_step = lambda batch: (
            batches.append(comparable([batch.images(), batch.labels])),
            step(batch),
        )
        train(run)
        return batches

    baseline = seen()
    assert baseline == seen(method="mixup", loss="softmax") != seen(seed=1)
    assert baseline[:4] != baseline[4:8]


def test_other_draws_from_the_global_generator_change_nothing():
    disturbed = trainer()
    for _ in disturbed.train_epoch():
        torch.rand(3)
    assert comparable(disturbed.state_dict()) == comparable(train(trainer(), 1).state_dict())


def test_a_last_batch_of_one_is_dropped():
    run = trainer()
    assert len(run.faces) == 33
    assert len(list(run.train_epoch())) == run.steps_per_epoch == 4
    assert [step for step, _ in train(run, 2).history[1]["epsilon"]] == [4, 5, 6, 7]


@pytest.mark.parametrize("loss", ["arcface", "cifp_cosface"])
def test_a_loss_that_turns_nan_names_its_step_and_is_never_saved(loss):
    run, saved = trainer(loss=loss), []
    spoil_loss(run, step=3)
    with pytest.raises(DivergedError, match="loss is not finite at step 3 of 4 in epoch 1"):
        saved.extend(run.state_dict() for _ in run.train_epoch())
    assert [state["step"] for state in saved] == [1, 2]
    assert all(values.isfinite().all() for values in saved[-1]["model"].values())


def test_a_gradient_that_spoils_the_weights_is_caught_before_any_loss_shows_it():
    run = trainer()
    run.loss.prototypes.register_hook(lambda gradient: gradient * math.nan)
    next(run.train_epoch())
    with pytest.raises(DivergedError, match="weights are not finite at step 1"):
        run.state_dict()


def test_a_step_skipped_by_the_loss_scaler_is_no_failure():
    run = trainer(train={"precision": "float16"})
    before = run.loss.prototypes.clone()
    hook = run.loss.prototypes.register_hook(lambda gradient: gradient * math.inf)
    next(run.train_epoch())
    assert torch.equal(run.state_dict()["loss"]["prototypes"], before)
    hook.remove()
    assert math.isfinite(train(run).history[-1]["loss"])


def test_a_state_with_other_identities_is_refused():
    with pytest.raises(InputError, match="saved with 11 identities, but this run has 12"):
        Trainer(setup(), faces(identities=12), 0, "cpu").load_state_dict(trainer().state_dict())


@pytest.mark.parametrize("run", [RANDOM, PASS], ids=str)
def test_the_network_is_restored_without_data(run):
    run, images = train(trainer(**run)), torch.rand(3, 3, 8, 8)
    network = restore_network(run.setup, through_a_file(run.state_dict()))
    assert network.input_size == 8
    torch.testing.assert_close(network(images), run.network.eval()(images))


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    "run", [RANDOM | {"loss": "cifp_arcface"}, {"method": "mixfair", "fp_margin": True}], ids=str
)
def test_a_step_never_waits_for_the_gpu(run):
    run = train(trainer(**run, train={"precision": "mixed"}, device="cuda"), 2)
    images, labels = torch.rand(8, 3, 8, 8, device="cuda"), torch.arange(8, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = run.train_step(Batch.of(images, labels))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
