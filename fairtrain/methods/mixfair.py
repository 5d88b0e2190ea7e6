"""The MixFair adapter of "MixFairFace: Towards Ultimate Fairness via MixFair Adapter in Face Recognition"
(AAAI 2023)."""

from typing import TYPE_CHECKING, cast

from torch import Tensor

from fairtrain.errors import InputError
from fairtrain.losses.base import Comparison, MarginLoss
from fairtrain.losses.head import Mining
from fairtrain.methods.base import Method, Step
from fairtrain.methods.bias import bias_difference
from fairtrain.registry import METHODS
from fairtrain.training.settings import Setup

if TYPE_CHECKING:
    from fairtrain.data.faceset import FaceSet


@METHODS.register("mixfair")
class MixFair(Method):
    """CosFace whose margin shifts by ε, the bias between an image and a random partner."""

    class Settings(Method.Settings):
        fp_margin: bool = False
        """Also widen the margin by the hardest false positives, as only the released code does."""

    reads_attributes = False

    def objective(self, step: Step) -> Tensor:
        comparison, targets_B = self.targets(step, step.partners("mixfair"))
        return comparison.losses(targets_B).values.mean()

    def targets(self, step: Step, partners_B: Tensor) -> tuple[Comparison, Tensor]:
        """The batch's comparison with the prototypes, and its target logits before scaling."""
        loss = cast(MarginLoss, step.loss)
        mining = Mining(len(step.labels) if self.settings.fp_margin else 0)
        comparison = loss.compare(step.embeddings, step.labels, mining)
        margins_B = loss.targets(comparison)
        targets_B = margins_B + bias_difference(step, partners_B)  # ε keeps its gradient: that minimises it
        if self.settings.fp_margin:
            hard_H = comparison.hard_cosines
            kept_H = hard_H < margins_B.detach()[comparison.hard_rows]
            targets_B = targets_B - comparison.mean_by_row(hard_H.square(), kept_H)
        return comparison, targets_B

    @classmethod
    def check(cls, setup: Setup, faces: "FaceSet | None") -> None:
        if setup.loss.name not in ("cosface", "elastic_cosface"):
            raise InputError(
                f'The method mixfair shifts CosFace\'s margin, but loss.name is "{setup.loss.name}". '
                "Set loss.name to cosface or elastic_cosface."
            )
