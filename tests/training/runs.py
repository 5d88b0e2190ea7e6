"""Tiny runs on noise, for tests of the loop's mechanics."""

import io
from dataclasses import replace

import numpy as np
import torch

from fairtrain.data.faceset import Attribute, FaceSet
from fairtrain.data.images import Images
from fairtrain.losses import LOSSES
from fairtrain.methods import METHODS
from fairtrain.models import small  # noqa: F401
from fairtrain.registry import MODELS
from fairtrain.training.settings import Setup, TrainSettings
from fairtrain.training.trainer import Trainer

QUICK_PASS = {"episodes": 2, "warm_up_batches": 3, "reset_batches": 2, "round_batches": 2, "patience": 1}
BACKBONES = (0, 1, "all")
EVERY_RUN = [
    *(
        {"loss": name}
        for name in ("softmax", "normsoftmax", "cosface", "arcface", "cifp_cosface", "cifp_arcface")
    ),
    {"method": "invreg", "partitions": 1, "source": "random"},
    *({"method": name} for name in ("mixfair", "mixup", "manifold_mixup")),
    *(
        {"loss": name}
        for name in ("adaface", "curricularface", "magface", "elastic_arcface", "elastic_cosface")
    ),
    *({"method": name} for name in ("groupdro", "reweight")),
    {"method": "group_margins", "margins": {"a": 0.6}},
    {"method": "pass", **QUICK_PASS},
]


class Noise(Images):
    def __init__(self, count):
        self.pixels = np.random.default_rng(0).integers(256, size=(count, 8, 8, 3), dtype=np.uint8)
        self.hashes = np.arange(count, dtype=np.uint64)

    def read(self, rows, size):
        return self.pixels[rows]


def faces(images=33, identities=11, attributes=True):
    labels = np.arange(images) % identities
    named = {
        "race": Attribute.of(["abc"[label % 3] for label in labels]),
        "gender": Attribute.of(["fm"[label % 2] for label in labels]),
    }
    people = [str(label) for label in range(identities)]
    groups = (named, "race") if attributes else ()
    return FaceSet(Noise(images), labels, people, "noise", *groups)


def setup(method="baseline", loss="cosface", train=None, **method_settings):
    return Setup(
        MODELS.settings("small", input_size=8, embedding_size=8, width=4, dropout=0.2),
        LOSSES.settings(loss),
        METHODS.settings(method, **method_settings),
        TrainSettings(**{"epochs": 3, "batch_size": 8, **(train or {})}),
    )


def trainer(*args, seed=0, device="cpu", **kwargs):
    return Trainer(setup(*args, **kwargs), faces(), seed, device)


def on_timm(frozen_stages, *args, seed=0, architecture="test_resnet", **kwargs):
    shape = {"architecture": architecture, "input_size": 8, "embedding_size": 8, "stage": 2}
    model = MODELS.settings("timm", **shape, pretrained=False, frozen_stages=frozen_stages)
    return Trainer(replace(setup(*args, **kwargs), model=model), faces(), seed, "cpu")


def train(run, until=None):
    """Train until that many epochs are done, or to the run's end."""
    end = run.epochs if until is None else until
    while run.epoch < end:
        list(run.train_epoch())
    return run


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def comparable(value):
    """A state as plain data, without its timings, so that == compares it bit for bit."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items() if key != "seconds"}
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    return value.tolist() if isinstance(value, torch.Tensor) else value


def whole_and_resumed(make, epoch=1, steps=2):
    """The final states of a run, and of one resumed from part-way through one of its epochs."""
    whole = train(make(), epoch)
    remaining = whole.train_epoch()
    for _ in range(steps):
        next(remaining)
    saved = whole.state_dict()
    list(remaining)
    train(whole)
    resumed = make()
    resumed.load_state_dict(through_a_file(saved))
    return comparable(whole.state_dict()), comparable(train(resumed).state_dict())


def spoil_loss(run, step):
    """Make the loss NaN at a step of each epoch, counted from 1."""
    run.loss.register_forward_pre_hook(
        lambda _, inputs: (inputs[0] * torch.nan, inputs[1]) if run.step + 1 == step else None
    )
