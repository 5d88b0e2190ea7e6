"""INV-REG in the training loop: makes partitions when they are due, and adds their penalty."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairtrain import distributed
from fairtrain.data.faceset import FaceSet
from fairtrain.embedding import embed
from fairtrain.errors import InputError, suggest
from fairtrain.losses.softmax import Softmax
from fairtrain.methods.base import Method, Run, Step
from fairtrain.methods.invreg.learning import check_learnable, learn_partition
from fairtrain.methods.invreg.penalty import invariance_penalty
from fairtrain.methods.invreg.records import describe
from fairtrain.methods.invreg.settings import PAPER_PARTITION_EPOCHS, InvRegSettings
from fairtrain.randomness import stream
from fairtrain.registry import LOSSES, METHODS
from fairtrain.training.settings import Setup


def _attribute_names(settings: InvRegSettings, faces: FaceSet) -> tuple[str, ...]:
    return settings.attributes or ((faces.group,) if faces.group else ())


@METHODS.register("invreg")
class InvReg(Method):
    """Invariant feature regularisation. It needs no demographic labels."""

    Settings = InvRegSettings  # type: ignore[assignment]
    settings: InvRegSettings
    repeats_begin_epoch = False

    def __init__(self, settings: InvRegSettings, embedding_size: int, identities: int) -> None:
        super().__init__(settings, embedding_size, identities)
        self.partitions: Tensor  # each identity's subset, in every partition so far
        self.register_buffer("partitions", torch.empty(0, identities, dtype=torch.long), persistent=False)
        self.subsets: list[int] = []  # K of each
        self.first_active, self.weight = 0, 0.0

    def objective(self, step: Step) -> Tensor:
        losses = step.classify()
        subsets_PB = self.partitions[self.first_active :].index_select(1, step.labels)
        penalty = invariance_penalty(
            losses, subsets_PB, self.subsets[self.first_active :], self.settings.penalty
        )
        step.logged["penalty"] = penalty
        return losses.values.mean() + self.weight * penalty

    def begin_epoch(self, run: Run) -> dict[str, Any]:
        epochs = run.setup.train.epochs
        self.weight = self.settings.weight_at(run.epoch, epochs)
        self.first_active = self.settings.active(run.epoch, epochs)[0]
        # Every worker holds the whole set's embeddings. bfloat16 halves them and cannot overflow.
        full = run.setup.train.effective_precision(run.device.type) == "float32"
        dtype = torch.float32 if full else torch.bfloat16
        embeddings = cache(lambda: embed(run.model, run.faces, run.device, dtype=dtype))
        records = []
        for _ in range(self.settings.partition_epochs(epochs).count(run.epoch)):
            number = len(self.subsets)
            partition_C, subsets, objective = self._make(run, number, embeddings)
            partition_C = partition_C.to(run.device, torch.long)
            distributed.adopt_first(partition_C)
            earlier, random = self.partitions.cpu().numpy(), stream(run.seed, "samples", number)
            record = describe(partition_C.cpu().numpy(), subsets, earlier, run.faces, random)
            records.append({"objective": objective, **record})
            self.partitions = torch.cat([self.partitions, partition_C[None]])
            self.subsets.append(subsets)
        return {"weight": self.weight} | ({"partitions": records} if records else {})

    def _make(
        self, run: Run, number: int, embeddings: Callable[[], Tensor]
    ) -> tuple[Tensor, int, float | None]:
        """A partition, its K, and its objective if it was learned."""
        settings, random = self.settings, stream(run.seed, "partition", number)
        if settings.source == "attributes":
            codes = run.faces.identity_attribute(_attribute_names(settings, run.faces)[number]).codes
            present = np.unique(codes[codes >= 0])
            return torch.from_numpy(np.where(codes < 0, -1, present.searchsorted(codes))), len(present), None
        if settings.source == "random" or settings.subsets == 1:
            dealt = random.permutation(len(run.faces.identities)) % settings.subsets
            return torch.from_numpy(dealt), settings.subsets, None
        learned, objective = learn_partition(
            embeddings(), run.faces.labels, settings, random, self.partitions, run.device
        )
        return learned, settings.subsets, objective

    def get_extra_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("partitions", "subsets", "first_active", "weight")}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.partitions = state["partitions"].to(self.partitions.device)
        self.subsets, self.first_active, self.weight = (
            list(state["subsets"]),
            state["first_active"],
            state["weight"],
        )

    @classmethod
    def check(cls, setup: Setup, faces: FaceSet | None) -> None:
        settings = setup.method
        if issubclass(LOSSES[setup.loss.name], Softmax):
            raise InputError(
                "The method invreg is defined on losses over normalised embeddings, and loss.name is "
                f'"{setup.loss.name}". Use a margin loss, or normsoftmax for no margin.'
            )
        if not settings.acts:
            return
        if setup.train.total_epochs < 2:
            raise InputError(
                "train.epochs is 1, but invreg needs at least 2: its first partition follows an epoch."
            )
        if faces is None:
            return
        if settings.source == "attributes":
            cls._check_attributes(settings, faces)
        elif settings.subsets > len(faces.identities):
            raise InputError(
                f"method.subsets is {settings.subsets}, but there are only {len(faces.identities)} "
                "training identities."
            )
        elif settings.source == "learned" and settings.subsets > 1:
            check_learnable(faces.labels)

    @staticmethod
    def _check_attributes(settings: InvRegSettings, faces: FaceSet) -> None:
        if not faces.attributes:
            raise InputError(
                f"method.source is attributes, but {faces.source} has none. Give a file of labels as "
                "data.attributes (for BUPT, its list of races)."
            )
        names = _attribute_names(settings, faces)
        if not names:
            raise InputError(f"method.attributes is empty. Choose from: {', '.join(faces.attributes)}.")
        for name in names:
            if name not in faces.attributes:
                raise InputError(
                    f'method.attributes has "{name}", which the training set lacks. '
                    + suggest(name, faces.attributes)
                )
            if faces.identity_attribute(name).codes.max() < 0:
                raise InputError(f'method.attributes has "{name}", but no training image has a value for it.')

    @classmethod
    def influence(cls, setup: Setup, epoch: int) -> Any:
        return setup.method.influence(epoch, setup.train.epochs)

    @classmethod
    def uses_attributes(cls, setup: Setup) -> bool:
        return bool(setup.method.acts and setup.method.source == "attributes")

    @classmethod
    def forks(cls, setup: Setup) -> set[int]:
        settings, epochs = setup.method, setup.train.epochs
        if not settings.acts:
            return set(settings.partition_epochs(epochs)[:1])
        if settings.partitions < len(PAPER_PARTITION_EPOCHS):
            settings = settings.model_copy(update={"partitions": settings.partitions + 1})
        return set(settings.partition_epochs(epochs))

    @classmethod
    def last_start(cls, setup: Setup) -> int:
        return int(setup.method.partition_epochs(setup.train.epochs)[-1]) if setup.method.acts else 0
