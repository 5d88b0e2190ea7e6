"""PASS: "Protected Attribute Suppression System for Mitigating Bias in Face Recognition"
(ICCV 2021). A second stage on the frozen embeddings of the finished baseline.

Shapes: B images, C identities, E discriminators, G groups.
"""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from fairtrain import distributed
from fairtrain.data.faceset import FaceSet
from fairtrain.embedding import embed
from fairtrain.errors import DivergedError, InputError
from fairtrain.methods.adam import Adam
from fairtrain.methods.base import Method, Run
from fairtrain.models.base import Model
from fairtrain.models.staged import StagedModel
from fairtrain.randomness import initialising, stream
from fairtrain.registry import METHODS
from fairtrain.training.settings import Setup

GENERATED_SIZE = 256
DISCRIMINATORS = 5
RESET_EVERY = 30  # episodes
ENOUGH_ACCURACY = 0.9
WARM_UP_BATCH, BATCH = 400, 40
FAST_LR, SLOW_LR = 1e-3, 1e-4


def confusion(outputs_EBG: Tensor) -> Tensor:
    """Each discriminator's cross-entropy against the uniform distribution. Sigmoids serve as its logits."""
    return -outputs_EBG.sigmoid().log_softmax(2).mean((1, 2))


def suppression_loss(logits_BC: Tensor, outputs_EBG: Tensor, labels_B: Tensor, weight: float) -> Tensor:
    return cross_entropy(logits_BC, labels_B) + weight * confusion(outputs_EBG).max()


class Suppressed(nn.Module):
    """A network followed by PASS's generator."""

    def __init__(self, model: Model, generator: nn.Sequential) -> None:
        super().__init__()
        self.model, self.generator = model, generator
        self.input_size, self.embedding_size = model.input_size, GENERATED_SIZE
        self.training = model.training

    def forward(self, images_B3SS: Tensor) -> Tensor:
        return self.generator(normalize(self.model(images_B3SS)))

    def embed_frozen(self, hidden: Tensor) -> Tensor:
        return self.generator(normalize(cast(StagedModel, self.model).embed_frozen(hidden)))


class BalancedSampler:
    """Draws a group, then one of its identities, then one of that identity's images, each uniformly."""

    def __init__(self, labels: np.ndarray, groups_C: np.ndarray, random: np.random.Generator) -> None:
        self._random = random
        self._levels = [self._members(groups_C), self._members(labels)]
        self._groups = np.unique(groups_C[groups_C >= 0])

    @staticmethod
    def _members(owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(owners, kind="stable")
        return order, np.searchsorted(owners[order], np.arange(owners.max() + 2))

    def draw(self, batches: int, size: int) -> np.ndarray:
        drawn = self._random.choice(self._groups, (batches, size))
        for members, starts in self._levels:
            drawn = members[self._random.integers(starts[drawn], starts[drawn + 1])]
        return drawn


class Game:
    """The generator and an identity classifier, against discriminators that guess the group."""

    def __init__(self, method: "Pass", features: Tensor, labels: np.ndarray, groups_C: np.ndarray, run: Run):
        self.settings, self.generator = method.settings, method.generator
        self.features, self.device = features, run.device
        self.labels, self.groups = torch.tensor(labels), torch.from_numpy(groups_C[labels]).long()
        self.group_count = int(groups_C.max()) + 1
        self.random = stream(run.seed, "pass")
        self.sampler = BalancedSampler(labels, groups_C, self.random)
        with initialising(self.random):
            self.classifier = nn.Linear(GENERATED_SIZE, len(groups_C)).to(self.device)

    def play(self) -> dict[str, float]:
        trained = [*self.generator.parameters(), *self.classifier.parameters()]
        optimiser = Adam(trained)
        for inputs, labels, _ in self._batches(self.settings.warm_up_batches, WARM_UP_BATCH):
            optimiser.descend(cross_entropy(self.classifier(self.generator(inputs)), labels), FAST_LR)
        optimiser = Adam(trained)
        for episode in range(self.settings.episodes):
            if episode % RESET_EVERY == 0:
                rivals = [self._new_discriminator() for _ in range(DISCRIMINATORS)]
                self._discriminate(rivals, self.settings.reset_batches)
            for inputs, labels, _ in self._batches(self.settings.round_batches, BATCH):
                generated = self.generator(inputs)
                outputs_EBG = torch.stack([network(generated) for network, _ in rivals])
                loss = suppression_loss(self.classifier(generated), outputs_EBG, labels, self.settings.weight)
                optimiser.descend(loss, SLOW_LR)
            accuracy = self._catch_up(rivals[episode % DISCRIMINATORS])
        if not loss.isfinite():
            raise DivergedError(
                "The loss of PASS's second stage is not finite. A lower method.weight may help."
            )
        return {"lr": SLOW_LR, "loss": loss.item(), "discriminator_accuracy": accuracy}

    def _batches(self, count: int, size: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for rows in torch.from_numpy(self.sampler.draw(count, size)):
            features, labels, groups = (
                values[rows].to(self.device, non_blocking=True)
                for values in (self.features, self.labels, self.groups)
            )
            yield normalize(features), labels, groups

    def _new_discriminator(self) -> tuple[nn.Module, Adam]:
        with initialising(self.random):
            network = nn.Sequential(
                nn.Linear(GENERATED_SIZE, 128), nn.SELU(), nn.Linear(128, self.group_count)
            )
        return network, Adam(network.to(self.device).parameters())

    def _discriminate(self, rivals: list[tuple[nn.Module, Adam]], batches: int) -> float:
        """Train discriminators on the frozen generator, and return their accuracy meanwhile."""
        correct = []
        for inputs, _, groups in self._batches(batches, BATCH):
            with torch.no_grad():
                generated = self.generator(inputs)
            for network, optimiser in rivals:
                logits_BG = network(generated).sigmoid()
                optimiser.descend(cross_entropy(logits_BG, groups), FAST_LR)
                correct.append(logits_BG.argmax(1) == groups)
        return torch.cat(correct).float().mean().item()

    def _catch_up(self, rival: tuple[nn.Module, Adam]) -> float:
        """Train one discriminator until it is accurate, or stops improving."""
        best, waited = 0.0, 0
        while best < ENOUGH_ACCURACY and waited < self.settings.patience:
            accuracy = self._discriminate([rival], self.settings.round_batches)
            best, waited = (accuracy, 0) if accuracy > best else (best, waited + 1)
        return best


@METHODS.register("pass")
class Pass(Method):
    """Learns a map of the trained embeddings from which the group is hard to tell. It needs group labels."""

    class Settings(Method.Settings):
        weight: float = Field(10.0, ge=0, le=1e4)
        """Weight of the strongest discriminator's confusion, beside the identity loss."""
        episodes: int = Field(10, ge=1, le=100_000)
        """Rounds of suppression, each followed by one discriminator's training. At full size, 100."""
        warm_up_batches: int = Field(300, ge=1, le=10_000)
        """Batches of 400 that first train the generator on identities alone. Published: 600."""
        reset_batches: int = Field(100, ge=1, le=100_000)
        """Batches of 40 that train new discriminators, every 30 episodes. Published: 300."""
        round_batches: int = Field(40, ge=1, le=100_000)
        """Batches of 40 in a round of suppression, or of one discriminator's training. Published: 120."""
        patience: int = Field(2, ge=1, le=1000)
        """Rounds without a new best accuracy after which a discriminator stops. Published: 10."""

    has_second_stage = True

    def __init__(self, settings: Settings, embedding_size: int, identities: int) -> None:
        super().__init__(settings, embedding_size, identities)
        self.generator = nn.Sequential(nn.Linear(embedding_size, GENERATED_SIZE), nn.PReLU(GENERATED_SIZE))
        self.generator.requires_grad_(False)  # so that the first stage's optimiser leaves it out

    def second_stage(self, run: Run) -> dict[str, Any]:
        groups_C = run.faces.identity_attribute(str(run.faces.group)).codes
        features = embed(run.model, run.faces, run.device)
        self.generator.requires_grad_(True)
        record = Game(self, features, run.faces.labels, groups_C, run).play()
        self.generator.requires_grad_(False)
        distributed.adopt_first(*self.generator.parameters())
        return record

    def network(self, model: Model) -> nn.Module:
        return Suppressed(model, self.generator)

    @classmethod
    def check(cls, setup: Setup, faces: FaceSet | None) -> None:
        if faces is None:
            return
        codes = faces.identity_attribute(faces.group).codes if faces.group else np.array([])
        if len(np.unique(codes[codes >= 0])) < 2:
            raise InputError(
                f"The method pass needs at least two groups to train on, and {faces.source} has fewer. "
                "Give a file of labels as data.attributes (for BUPT, its list of races), and name its "
                "column in data.group."
            )

    @classmethod
    def influence(cls, setup: Setup, epoch: int) -> Any:
        return super().influence(setup, epoch) if epoch == setup.train.total_epochs else None
