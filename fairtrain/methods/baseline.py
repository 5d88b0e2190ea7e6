"""Plain training on the run's loss."""

from fairtrain.methods.base import Method
from fairtrain.registry import METHODS
from fairtrain.training.settings import Setup


@METHODS.register("baseline")
class Baseline(Method):
    """The loss alone, with no fairness method."""

    reads_attributes = False

    @classmethod
    def influence(cls, setup: Setup, epoch: int) -> None:
        return None

    @classmethod
    def forks(cls, setup: Setup) -> set[int]:
        return {max(1, setup.train.epochs // 21)}  # where INV-REG learns its first partition
