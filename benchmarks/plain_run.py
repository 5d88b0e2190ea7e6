"""One run of the λ sweep as a researcher would write it in plain PyTorch, on the same faces and network."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from benchmarks.plain import Loop, partition_objective
from fairtrain.models.small import Small

EPOCHS, BATCH, PARTITION_BATCH, PARTITION_EPOCHS, FAR = 10, 128, 256, (1, 5, 8), 1e-3


def plain_run(data_file: str, weight: float, seed: int) -> float:
    """Train with INV-REG at this weight, and return the test TAR averaged over groups."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    data = {name: torch.from_numpy(array) for name, array in np.load(data_file).items()}
    images, labels = _scaled(data["images"]), data["labels"]
    model = Small(Small.Settings(name="small"))
    loop = Loop(model, 0.01 * torch.randn(int(labels.max()) + 1, 64), torch.float32, None, scale=32)
    steps = len(labels) // BATCH
    drops = [round(drop * EPOCHS * steps) for drop in (0.461, 0.796, 0.921)]
    rates = torch.optim.lr_scheduler.MultiStepLR(loop.optimiser, drops)
    partitions = []
    for epoch in range(EPOCHS):
        if weight and epoch in PARTITION_EPOCHS:
            partitions.append(learn_partition(_embed(model, images), labels))
            loop.partitions = torch.stack(partitions)
        for batch in torch.randperm(len(labels))[: steps * BATCH].view(steps, -1):
            chosen = images[batch]
            flipped = torch.where(torch.rand(BATCH, 1, 1, 1) < 0.5, chosen.flip(3), chosen)
            loop.step(flipped, labels[batch], weight * 1.09 ** (21 * epoch // EPOCHS - 5))
            rates.step()
    units, groups = _embed(model, _scaled(data["test_images"])), data["test_groups"]
    tars = [tar(units[groups == group], data["test_labels"][groups == group]) for group in groups.unique()]
    return float(np.mean(tars))


def _scaled(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).contiguous() / 127.5 - 1


@torch.no_grad()
def _embed(model: nn.Module, images: Tensor) -> Tensor:
    units = normalize(torch.cat([model.eval()(batch) for batch in images.split(256)]))
    model.train()
    return units


def _batches(labels: Tensor) -> Tensor:
    shuffled = torch.randperm(len(labels))
    order = shuffled[labels[shuffled].argsort(stable=True)]
    counts = labels.bincount()
    odd_one_out = (counts.cumsum(0) - 1)[counts % 2 == 1]
    twos = order[torch.ones(len(order), dtype=torch.bool).index_fill(0, odd_one_out, False)].view(-1, 2)
    rows = twos[torch.randperm(len(twos))].flatten()
    return rows[: len(rows) // PARTITION_BATCH * PARTITION_BATCH].view(-1, PARTITION_BATCH)


def learn_partition(features: Tensor, labels: Tensor) -> Tensor:
    projection = nn.Sequential(nn.Linear(features.shape[1], 512), nn.ReLU(), nn.Linear(512, 128))
    for layer in projection[::2]:
        nn.init.xavier_normal_(layer.weight, 2)
        nn.init.zeros_(layer.bias)
    optimiser = torch.optim.Adam(projection.parameters())
    for rate in (0.2, 0.2, 0.02, 0.02, 0.002):
        optimiser.param_groups[0]["lr"] = rate
        for batch in _batches(labels):
            units = normalize(projection(features[batch]))
            similarities = units @ units.T / 0.3
            own = torch.eye(len(batch), dtype=torch.bool)
            positives = (labels[batch, None] == labels[batch]) & ~own
            attraction = (similarities * positives).sum(1) / positives.sum(1)
            _descend(optimiser, (similarities.masked_fill(own, -torch.inf).logsumexp(1) - attraction).mean())
    units = normalize(projection(features)).detach()
    logits = nn.Parameter(torch.randn(int(labels.max()) + 1, 2))
    optimiser = torch.optim.Adam([logits])
    for epoch in range(15):
        optimiser.param_groups[0]["lr"] = 0.5 * 0.2 ** (epoch // 3)
        for batch in _batches(labels):
            _descend(optimiser, partition_objective(units[batch], labels[batch], logits, 0.2))
    return logits.argmax(1)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def tar(units: Tensor, labels: Tensor, far: float = FAR) -> float:
    first, second = torch.triu_indices(len(units), len(units), 1)
    scores, same = (units @ units.T)[first, second], labels[first] == labels[second]
    threshold = scores[~same].topk(int(far * (~same).sum()) + 1).values[-1]
    return float((scores[same] > threshold).float().mean())
