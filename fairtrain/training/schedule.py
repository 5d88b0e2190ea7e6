"""What can be known about a run without training it."""

from typing import TYPE_CHECKING, Any

from fairtrain.data.sampling import require_groups
from fairtrain.errors import InputError
from fairtrain.registry import METHODS
from fairtrain.training.settings import Setup

if TYPE_CHECKING:
    from fairtrain.data.faceset import FaceSet


def check(setup: Setup, faces: "FaceSet | None", workers: int) -> None:
    """Refuse a run that cannot train. Without `faces`, only the settings are checked."""
    if not setup.train.epochs:
        raise InputError("train.epochs is 0, so there is nothing to train.")
    size, parts = setup.train.batch_size, workers * setup.train.accumulate
    sharers = f"{workers} workers" if parts == workers else f"{parts} parts (workers x train.accumulate)"
    if size % parts:
        raise InputError(f"train.batch_size is {size}, which {sharers} cannot share equally.")
    if size < 2 * parts:
        raise InputError(
            f"train.batch_size is {size}, but BatchNorm needs 2 images on each of the {sharers}."
        )
    if faces is not None:
        if len(faces.identities) < 2:
            raise InputError(f"Training needs at least 2 identities, and {faces.source} gives it fewer.")
        if not setup.train.steps_per_epoch(len(faces)):
            raise InputError(
                f"train.batch_size is {size}, but the training set has only {len(faces)} images. "
                f"Choose a batch size of at most {len(faces)}, or set train.min_steps."
            )
        if samples_by_attributes(setup):
            require_groups(faces, f"train.sampler is {setup.train.sampler}")
    METHODS[setup.method.name].check(setup, faces)


def method_influence(setup: Setup) -> list[Any]:
    """For each epoch, the method's values that act in it, or None where it trains as the baseline does.

    A second stage counts as one more epoch at the end.
    """
    method = METHODS[setup.method.name]
    epochs = range(setup.train.total_epochs + method.has_second_stage)
    return [method.influence(setup, epoch) for epoch in epochs]


def uses_attributes(setup: Setup) -> bool:
    """Whether the method reads the training set's attributes."""
    return bool(METHODS[setup.method.name].uses_attributes(setup))


def samples_by_attributes(setup: Setup) -> bool:
    """Whether the batches themselves depend on the attributes."""
    return "groups" in setup.train.sampler


def fork_epochs(setup: Setup) -> set[int]:
    """The numbers of epochs done at which a related run would branch off this one."""
    forks = METHODS[setup.method.name].forks(setup) | {setup.train.epochs, setup.train.total_epochs}
    return {epoch for epoch in forks if 0 < epoch <= setup.train.total_epochs}


def first_fully_active(setup: Setup) -> int:
    """The number of epochs done after which every setting has acted for at least one epoch."""
    return int(METHODS[setup.method.name].last_start(setup)) + 1
