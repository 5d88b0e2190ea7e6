"""What every classification loss provides, and the common part of the margin losses.

Shapes: B images, C identities, D embedding size, H hard rivals.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from fairtrain.losses.head import EXCLUDED, Compare, Mining, Negatives
from fairtrain.registry import ComponentSettings


class Losses(NamedTuple):
    """Two differentiable numbers for each image."""

    values: Tensor
    """The cross-entropy."""
    slopes: Tensor
    """Its derivative by a factor on the logits, at 1. IRMv1 penalises this."""

    @classmethod
    def of(cls, logits_BC: Tensor, labels_B: Tensor) -> "Losses":
        log_shares_BC = logits_BC.log_softmax(1)
        values_B = -log_shares_BC.gather(1, labels_B[:, None])[:, 0]
        # A plugin may rule a class out with a logit of −∞, whose term is 0 and not NaN.
        negative_entropy_B = (log_shares_BC.exp() * log_shares_BC.clamp_min(EXCLUDED)).sum(1)
        return cls(values_B, negative_entropy_B + values_B)


class Loss(nn.Module):
    """A classification head. A subclass defines `logits`."""

    class Settings(ComponentSettings):
        prototype_init: Literal["normal", "xavier"] = "normal"
        """How the prototypes start: N(0, 0.01²) as in INV-REG, or Xavier uniform as in MixFairFace."""

    trains_norms: ClassVar[bool] = False
    """Whether the network must be free to scale its embeddings. The standard head holds their norm fixed."""
    _regularisers: list[Tensor | None] | None = None

    def __init__(self, settings: Settings, embedding_size: int, identities: int) -> None:
        super().__init__()
        self.settings = settings
        self.prototypes = nn.Parameter(torch.empty(identities, embedding_size))
        if settings.prototype_init == "xavier":
            nn.init.xavier_uniform_(self.prototypes)
        else:
            nn.init.normal_(self.prototypes, std=0.01)
        self.register_forward_pre_hook(_before_forward, with_kwargs=True)

    def observe(self, embeddings_BD: Tensor, labels_B: Tensor) -> None:
        """Update running statistics. It is called once for each training batch, before the loss."""

    def regulariser(self, embeddings_BD: Tensor) -> Tensor | None:
        """A term that is added to what the method minimises, and that no weight or penalty acts on."""
        return None

    @staticmethod
    def track(statistic: Tensor, value: Tensor, rate: float) -> None:
        """Move a running mean towards the value, unless that is not finite."""
        statistic.lerp_(torch.where(value.isfinite(), value, statistic), rate)

    @contextmanager
    def one_batch(self) -> Iterator[list[Tensor | None]]:
        """Only the first call inside is observed and regularised. The list gains its regulariser."""
        self._regularisers = []
        try:
            yield self._regularisers
        finally:
            del self._regularisers

    def logits(self, embeddings_BD: Tensor, labels_B: Tensor) -> Tensor:
        """The final B×C logits of raw embeddings, with any scale and margin."""
        raise NotImplementedError

    def forward(self, embeddings_BD: Tensor, labels_B: Tensor) -> Losses:
        with torch.autocast(embeddings_BD.device.type, enabled=False):
            return Losses.of(self.logits(embeddings_BD.to(self.prototypes.dtype), labels_B), labels_B)


def _before_forward(loss: Any, arguments: tuple[Tensor, ...], named: dict[str, Tensor]) -> None:
    inputs = *arguments, *named.values()
    if loss.training and not loss._regularisers:
        embeddings_BD, labels_B = inputs[0].to(loss.prototypes.dtype), inputs[1]
        with torch.autocast(embeddings_BD.device.type, enabled=False):
            with torch.no_grad():
                loss.observe(embeddings_BD, labels_B)
            if loss._regularisers is not None:
                loss._regularisers.append(loss.regulariser(embeddings_BD))


@dataclass(frozen=True)
class Comparison:
    """How a batch compares with the prototypes. An image's rivals are all identities but its own."""

    scale: float
    embeddings: Tensor
    directions: Tensor
    """The normalised embeddings (B×D)."""
    labels: Tensor
    cosines: Tensor
    """Each image's cosine to its own prototype (B)."""
    rival_level: Tensor
    """The logsumexp of its rivals' logits (B)."""
    rival_mean: Tensor
    """The softmax-weighted mean of those logits (B)."""
    hard_cosines: Tensor
    """The mined rivals, largest first (H). If too few qualify, the rest are far below −1."""
    hard_identities: Tensor
    hard_rows: Tensor
    left_out: Tensor
    """How many rivals mining passed over because they beat their target."""

    @property
    def norms(self) -> Tensor:
        """Those of the raw embeddings (B)."""
        return self.embeddings.norm(dim=1)

    def losses(self, targets_B: Tensor) -> Losses:
        """The losses when `targets_B` take the place of the cosines."""
        logits_B = self.scale * targets_B
        gap_B = self.rival_level - logits_B
        return Losses(softplus(gap_B, threshold=40), gap_B.sigmoid() * (self.rival_mean - logits_B))

    def mean_by_row(self, values_H: Tensor, chosen_H: Tensor) -> Tensor:
        """For each image, the mean value of its chosen hard rivals, or 0 if it has none."""
        zeros_B = torch.zeros_like(self.cosines)
        counts_B = zeros_B.index_add(0, self.hard_rows, chosen_H.to(zeros_B.dtype))
        return zeros_B.index_add(0, self.hard_rows, values_H * chosen_H) / counts_B.clamp_min(1)


class MarginLoss(Loss):
    """A softmax over scaled cosines in which only the target is changed. A subclass defines `margin`."""

    class Settings(Loss.Settings):
        scale: float = Field(32.0, gt=0, le=1000)
        """s, the factor from cosines to logits. Both papers use 64, at which the small network underfits."""

    settings: Settings

    def margin(self, cosines_B: Tensor) -> Tensor:
        """ψ: what takes the place of each image's cosine to its own prototype."""
        raise NotImplementedError

    def mining(self, batch_size: int) -> Mining:
        """The hard rivals that `targets` needs."""
        return Mining()

    def negatives(self, embeddings_BD: Tensor, labels_B: Tensor) -> Negatives | None:
        """How the cosines to other identities' prototypes are changed, if they are."""
        return None

    @torch.no_grad()
    def own_cosines(self, embeddings_BD: Tensor, labels_B: Tensor) -> Tensor:
        """Each image's cosine to its own prototype, without gradient."""
        units_BD = normalize(self.prototypes.index_select(0, labels_B))
        return (normalize(embeddings_BD) * units_BD).sum(1).clamp(-1, 1)

    def targets(self, comparison: Comparison) -> Tensor:
        """The target logits before scaling. Override this where they depend on more than the cosine."""
        return self.margin(comparison.cosines)

    def compare(self, embeddings_BD: Tensor, labels_B: Tensor, mining: Mining) -> Comparison:
        scale, batch = self.settings.scale, len(labels_B)
        with torch.autocast(embeddings_BD.device.type, enabled=False):
            embeddings_BD = embeddings_BD.to(self.prototypes.dtype)
            directions_BD, negatives = normalize(embeddings_BD), self.negatives(embeddings_BD, labels_B)
            change = partial(negatives.logits, scale=scale) if negatives else None
            level, mean, picked, identities, rows, left_out = Compare.apply(
                scale * directions_BD, self.prototypes, labels_B, mining, change
            )
        own_B, hard_H = (picked / scale).split([batch, len(picked) - batch])
        hard = hard_H, identities[batch:], rows[batch:]
        return Comparison(
            scale, embeddings_BD, directions_BD, labels_B, own_B.clamp(-1, 1), level, mean, *hard, left_out
        )

    def forward(self, embeddings_BD: Tensor, labels_B: Tensor) -> Losses:
        comparison = self.compare(embeddings_BD, labels_B, self.mining(len(labels_B)))
        return comparison.losses(self.targets(comparison))

    def logits(self, embeddings_BD: Tensor, labels_B: Tensor) -> Tensor:
        """The whole matrix, for methods that want it. `forward` does without."""
        comparison = self.compare(embeddings_BD, labels_B, self.mining(len(labels_B)))
        with torch.autocast(embeddings_BD.device.type, enabled=False):
            cosines_BC = (comparison.directions @ normalize(self.prototypes).T).clamp(-1, 1)
            if negatives := self.negatives(comparison.embeddings, labels_B):
                cosines_BC = negatives.function(cosines_BC.T, *negatives.by_image).T
        return self.settings.scale * cosines_BC.scatter(
            1, labels_B[:, None], self.targets(comparison)[:, None]
        )
