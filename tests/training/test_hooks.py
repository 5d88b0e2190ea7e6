"""What a user's method prepares or remembers is still there after a resume."""

import io
import random
from collections import Counter, defaultdict, deque

import numpy as np
import pytest
import torch

from fairtrain.data.settings import GeneratedData
from fairtrain.data.splits import open_splits
from fairtrain.losses import LOSSES
from fairtrain.methods import METHODS, Method
from fairtrain.registry import MODELS
from fairtrain.training.settings import Setup, TrainSettings
from fairtrain.training.trainer import Trainer


class Preparing(Method):
    def begin_epoch(self, run):
        size = float(run.model.fc.weight.detach().norm()) + float(torch.rand(()))
        self.weigh = lambda values: values * size / 30


class Remembering(Method):
    def begin_epoch(self, run):
        if run.epoch == 0:
            self.first, self.seen = {"weights": np.arange(1.0, 3)}, []
        self.seen.append(np.float32(run.epoch))
        return {"seen": np.float64(len(self.seen)), "first": torch.ones(2)}

    def weigh(self, values):
        self.level = 0.9 * getattr(self, "level", 0) + values.detach().mean() / 100
        return values * self.first["weights"][1] / (len(self.seen) + self.level)


class Average:
    def __init__(self):
        self.value, self.itself = 0.0, self


class Banking(Method):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.bank, self.counts, self.sums = deque(maxlen=3), Counter(), defaultdict(lambda: 1.0)
        self.generators = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]
        self.generator, self.average = torch.Generator().manual_seed(0), Average()

    def weigh(self, values):
        self.bank.append(values.detach().mean())
        self.counts["steps"] += 1
        self.sums[self.counts["steps"] // 5] += 0.1
        self.average.value += sum(each.random() for each in self.generators) / 30
        parts = [sum(self.bank) / 100, *self.sums.values(), self.average.value]
        return values / (sum(parts) + torch.rand((), generator=self.generator))


@pytest.mark.parametrize("kind", [Preparing, Remembering, Banking])
@pytest.mark.parametrize("steps", [2, 4, 6])
def test_a_resumed_run_ends_as_an_undisturbed_one(monkeypatch, kind, steps):
    monkeypatch.setattr(kind, "objective", lambda self, step: self.weigh(step.classify().values).mean())
    monkeypatch.setattr(METHODS, "_classes", dict(METHODS) | {"mine": kind})
    faces = open_splits(GeneratedData(identities=8, images=4), False).train
    setup = Setup(
        MODELS.settings("small"),
        LOSSES.settings("arcface"),
        METHODS.settings("mine"),
        TrainSettings(epochs=3, batch_size=8),
    )

    def train(trainer, saved=None):
        while trainer.epoch < trainer.epochs:
            if saved and trainer.step == 0 and 4 * trainer.epoch == steps:
                torch.save(trainer.state_dict(), saved)
            for _ in trainer.train_epoch():
                if saved and trainer.step < 4 and 4 * trainer.epoch + trainer.step == steps:
                    torch.save(trainer.state_dict(), saved)
        return trainer.model.fc.weight

    saved, resumed = io.BytesIO(), Trainer(setup, faces, 0, "cpu")
    expected = train(Trainer(setup, faces, 0, "cpu"), saved)
    resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    assert torch.equal(train(resumed), expected)
