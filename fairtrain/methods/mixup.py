"""Mix(i) and Mix(m), MixFairFace's baselines: mixup and manifold mixup with soft labels."""

from pydantic import Field
from torch import Tensor

from fairtrain.losses.base import Loss
from fairtrain.methods.base import Method, Step
from fairtrain.registry import METHODS


def mix(values: Tensor, partners_B: Tensor, share: float) -> Tensor:
    """`share` of each row, and the rest from its partner."""
    return values[partners_B].lerp(values, share)


def mixed_loss(
    loss: Loss, embeddings_BD: Tensor, labels_B: Tensor, partners_B: Tensor, share: float
) -> Tensor:
    """The loss against both labels of each mixture. Each term puts the margin on its own label."""
    own, other = (loss(embeddings_BD, labels).values.mean() for labels in (labels_B, labels_B[partners_B]))
    return share * own + (1 - share) * other


@METHODS.register("mixup")
class Mixup(Method):
    """Mix(i): trains on mixtures of two images."""

    class Settings(Method.Settings):
        alpha: float = Field(0.2, gt=0, le=100)
        """Each batch's mixing share is drawn from Beta(α, α)."""

    reads_attributes = False

    def objective(self, step: Step) -> Tensor:
        share = float(step.random("mixup share").beta(self.settings.alpha, self.settings.alpha))
        partners_B = step.partners("mixup")
        embeddings_BD = step.model.project(self.mixed_features(step, partners_B, share))
        return mixed_loss(step.loss, embeddings_BD, step.labels, partners_B, share)

    def mixed_features(self, step: Step, partners_B: Tensor, share: float) -> Tensor:
        return step.encode(mix(step.images, partners_B, share))


@METHODS.register("manifold_mixup")
class ManifoldMixup(Mixup):
    """Mix(m): trains on mixtures of two images' features."""

    def mixed_features(self, step: Step, partners_B: Tensor, share: float) -> Tensor:
        return mix(step.features, partners_B, share)
