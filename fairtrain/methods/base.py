"""What every training method provides, and what the loop gives it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from fairtrain.errors import InputError
from fairtrain.losses.base import Loss, Losses
from fairtrain.models.base import Model
from fairtrain.models.staged import StagedModel
from fairtrain.randomness import stream
from fairtrain.registry import ComponentSettings
from fairtrain.training.settings import Setup

if TYPE_CHECKING:
    from fairtrain.data.faceset import FaceSet


@dataclass(frozen=True)
class Run:
    """A run at the start of an epoch."""

    setup: Setup
    faces: "FaceSet"
    model: Model
    seed: int
    epoch: int
    device: torch.device


@dataclass(frozen=True)
class Batch:
    """Images are only loaded if they are asked for, since the frozen layers' output may do without them."""

    labels: Tensor
    images: Callable[[], Tensor]
    frozen_output: Callable[[], Tensor] | None = None

    @classmethod
    def of(cls, images: Tensor, labels: Tensor) -> "Batch":
        return cls(labels, lambda: images)


class Groups:
    """The training people's demographic groups. `faces` is None if the run's key does not cover them."""

    def __init__(self, faces: "FaceSet | None", device: torch.device) -> None:
        self._faces, self._device = faces, device

    @cached_property
    def known(self) -> tuple[Tensor, tuple[str, ...]]:
        """Each identity's position among the names, or -1, and the names."""
        if self._faces is None:
            raise InputError("The method reads the groups, so it must not set reads_attributes to False.")
        if not self._faces.group:
            raise InputError("The method reads the groups, but the training set has none. Set data.group.")
        groups = self._faces.identity_attribute(self._faces.group)
        return torch.from_numpy(groups.codes).to(self._device, torch.long), groups.names


@dataclass(eq=False)
class Step:
    """One worker's share of a batch, and the modules that train on it."""

    model: Model
    loss: Loss
    encode: Callable[[Tensor], Tensor]
    """The model's `encode`, compiled if the run asks for that."""
    _batch: Batch
    _groups: Groups
    _seed: int
    _position: tuple[int, int, int]

    def __post_init__(self) -> None:
        self.labels = self._batch.labels
        self.logged: dict[str, Tensor] = {}
        """Scalars put here appear in the history, as means over the epoch."""

    @cached_property
    def images(self) -> Tensor:
        return self._batch.images()

    @cached_property
    def groups(self) -> Tensor:
        """The group of each image's person, as a position in `group_names`, or -1 if it is unknown."""
        return self._groups.known[0].index_select(0, self.labels)

    @property
    def group_names(self) -> tuple[str, ...]:
        return self._groups.known[1]

    @cached_property
    def features(self) -> Tensor:
        """The encoded images."""
        if self._batch.frozen_output is None or "images" in vars(self):  # a method may have changed them
            return self.encode(self.images)
        return cast(StagedModel, self.model).encode_trained(self._batch.frozen_output())

    @cached_property
    def embeddings(self) -> Tensor:
        """The raw embeddings of the images."""
        return self.model.project(self.features)

    def classify(self) -> Losses:
        """The run's loss on each image. The baseline minimises the mean of its `values`."""
        return self.loss(self.embeddings, self.labels)

    def random(self, purpose: str) -> np.random.Generator:
        """A stream that belongs to this purpose, step and worker alone."""
        return stream(self._seed, purpose, *self._position)

    def partners(self, purpose: str) -> Tensor:
        """A random permutation of the rows."""
        order = torch.from_numpy(self.random(purpose).permutation(len(self.labels)))
        return order.to(self.labels.device, non_blocking=True)


class Method(nn.Module):
    """How a batch becomes the number to minimise. Most subclasses define only `objective`.

    A method's parameters train with the network's, and its `state_dict` is part of the run's state.
    The class methods describe a run before it starts.
    """

    class Settings(ComponentSettings):
        pass

    has_second_stage: ClassVar[bool] = False
    reads_attributes: ClassVar[bool] = True  # the safe answer: at worst, a run is trained again
    train_defaults: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    """Values for the `train` settings that the user has not given."""
    repeats_begin_epoch: ClassVar[bool] = True
    """Whether a resume within an epoch calls `begin_epoch` again. Needless if all that it makes is saved."""

    def __init__(self, settings: Any, embedding_size: int, identities: int) -> None:
        super().__init__()
        self.settings = settings

    def objective(self, step: Step) -> Tensor:
        """The scalar to minimise."""
        raise NotImplementedError

    def begin_epoch(self, run: Run) -> dict[str, Any] | None:
        """Prepare for an epoch in which the method acts. Anything that it returns goes into the history."""
        return None

    def second_stage(self, run: Run) -> dict[str, Any] | None:
        """Train after the last epoch, if `has_second_stage`. What it returns goes into the history."""
        raise NotImplementedError

    def network(self, model: Model) -> nn.Module:
        """The module to evaluate, once the method has acted."""
        return model

    @classmethod
    def check(cls, setup: Setup, faces: "FaceSet | None") -> None:
        """Raise InputError if the method cannot work with these settings or, if given, this training set."""

    @classmethod
    def influence(cls, setup: Setup, epoch: int) -> Any:
        """The values that act in an epoch, as JSON. With None, the loop trains as the baseline does."""
        return setup.method.model_dump()  # paths stay paths, so that a store can go by their content

    @classmethod
    def uses_attributes(cls, setup: Setup) -> bool:
        """Whether the method may read the training set's attributes, so that new ones make a new run."""
        return cls.reads_attributes

    @classmethod
    def forks(cls, setup: Setup) -> set[int]:
        """The epochs at whose start a run with other method settings may first differ from this one."""
        return set()

    @classmethod
    def last_start(cls, setup: Setup) -> int:
        """The first epoch in which all of the method's settings act."""
        return setup.train.total_epochs if cls.has_second_stage else 0
