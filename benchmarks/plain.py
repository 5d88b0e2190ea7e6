"""The baselines of the training benchmarks: each formula in plain PyTorch, with autograd doing the rest.

The tests also use them, as a second implementation that shares no code with `fairtrain`.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize


def arcface_margin(cosines: Tensor, margin: float) -> Tensor:
    turned = cosines * math.cos(margin) - (1 - cosines**2).clamp_min(1e-12).sqrt() * math.sin(margin)
    return torch.where(cosines > math.cos(math.pi - margin), turned, cosines - margin * math.sin(margin))


def arcface_logits(
    embeddings: Tensor, prototypes: Tensor, labels: Tensor, scale: float, margin: float
) -> Tensor:
    cosines = linear(normalize(embeddings), normalize(prototypes)).clamp(-1, 1)
    targets = arcface_margin(cosines.gather(1, labels[:, None]), margin)
    return scale * cosines.scatter(1, labels[:, None], targets)


def cifp_logits(
    embeddings: Tensor, prototypes: Tensor, labels: Tensor, scale: float, margin: float
) -> Tensor:
    units, centres, own = normalize(embeddings), normalize(prototypes), labels[:, None]
    cosines = linear(units, centres).clamp(-1, 1)
    fixed = linear(units, centres.detach()).clamp(-1, 1)
    targets = cosines.gather(1, own)
    margins = arcface_margin(targets, margin)
    with torch.no_grad():
        eligible = (cosines <= targets).scatter(1, own, False)
        place = -(-int(eligible.sum()) // (len(prototypes) - 1))
        threshold = cosines.masked_fill(~eligible, -2).flatten().topk(max(1, place)).values[-1]
        selected = eligible & (cosines > threshold)
    values = torch.where(margins > cosines, cosines, fixed) * selected
    rates = values.square().sum(1, keepdim=True) / (values != 0).sum(1, keepdim=True).clamp_min(1)
    return scale * cosines.scatter(1, own, margins - (1 + fixed.gather(1, own)) * rates)


def irmv1_penalty(logits: Tensor, labels: Tensor, partitions: Tensor, subsets: int) -> Tensor:
    """A gradient by a dummy scale for each subset, as IRMv1 is usually written."""
    penalty = logits.new_zeros(())
    for partition in partitions:
        for subset in range(subsets):
            rows = partition[labels] == subset
            if rows.any():
                dummy = logits.new_ones((), requires_grad=True)
                loss = cross_entropy(logits[rows] * dummy, labels[rows])
                penalty = penalty + torch.autograd.grad(loss, dummy, create_graph=True)[0] ** 2
    return 0.2 * penalty / subsets / len(partitions)


def partition_objective(units: Tensor, labels: Tensor, logits: Tensor, weight: float) -> Tensor:
    """J, with a matrix of weights for each subset."""
    similarities = units @ units.T / 0.3
    exponentials = similarities.exp()
    negatives = labels[:, None] != labels
    positives = (~negatives).fill_diagonal_(False)
    positive_counts, negative_counts = positives.sum(1), negatives.sum(1, keepdim=True)
    anchors = positive_counts > 0
    attraction = (similarities * positives).sum(1) / positive_counts.clamp_min(1)
    shares = logits[labels].softmax(1)
    losses = []
    for share in shares.T:
        weights = negatives * share
        weights = weights * (negative_counts / weights.sum(1, keepdim=True)) + positives
        each = (weights * exponentials).sum(1).log() - attraction
        losses.append((share * each)[anchors].sum() / share[anchors].sum())
    by_subset, balance = torch.stack(losses), shares.mean(0)
    return -(by_subset.mean() + weight * by_subset.var()) + (balance * balance.log()).sum()


class Loop:
    """A training step in the style of arcface_torch: contiguous tensors, autocast on the network, a loss
    scaler, clipping, SGD, and the loss read back for the log. With `partitions` it adds IRMv1."""

    def __init__(
        self,
        model: nn.Module,
        prototypes: Tensor,
        precision: torch.dtype,
        partitions: Tensor | None,
        scale: float = 64,
    ):
        self.model = model.to(memory_format=torch.contiguous_format).train()
        self.prototypes = nn.Parameter(prototypes.detach().clone())
        self.precision, self.partitions, self.scale = precision, partitions, scale
        self.optimiser = torch.optim.SGD([*model.parameters(), self.prototypes], 0.1, 0.9, weight_decay=5e-4)
        self.scaler = torch.amp.GradScaler(prototypes.device.type, enabled=precision == torch.float16)

    def step(self, images: Tensor, labels: Tensor, weight: float) -> float:
        with torch.autocast(images.device.type, self.precision, enabled=self.precision != torch.float32):
            embeddings = self.model(images)
        logits = arcface_logits(embeddings, self.prototypes, labels, self.scale, 0.4)
        loss = cross_entropy(logits, labels)
        if self.partitions is not None:
            loss = loss + weight * irmv1_penalty(logits, labels, self.partitions, 2)
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimiser)
        nn.utils.clip_grad_norm_(self.model.parameters(), 5)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return loss.item()
