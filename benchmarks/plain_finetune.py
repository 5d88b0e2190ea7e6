"""One run of the fine-tuning recipe as a researcher would write it in plain PyTorch."""

import time

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, avg_pool2d, cross_entropy, grid_sample, normalize

from benchmarks.plain import arcface_logits, irmv1_penalty
from benchmarks.plain_run import learn_partition, tar
from fairtrain.models.hub import import_timm
from orchestrator.spec.settings import RunSettings


def plain_finetune(data_file: str, recipe: RunSettings, weight: float, seed: int) -> tuple[float, float]:
    """Train with INV-REG at this weight. Returns the seconds taken, and the TAR over all test pairs."""
    started, model, train = time.perf_counter(), recipe.model, recipe.train
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    data = {name: torch.from_numpy(array) for name, array in np.load(data_file).items()}
    pixels, labels = data["images"], data["labels"]
    source = {"file": str(model.pretrained_file())}
    backbone = import_timm().create_model(
        model.architecture, True, pretrained_cfg_overlay=source, features_only=True, out_indices=[model.stage]
    )
    backbone.eval().to(memory_format=torch.channels_last)
    mean, std = (255 * torch.tensor(backbone.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))

    @torch.no_grad()
    def features(images: Tensor) -> Tensor:
        images = ((images - mean) / std).contiguous(memory_format=torch.channels_last)
        return torch.cat([avg_pool2d(backbone(part)[0], model.pool) for part in images.split(16)])

    _, channels, side, _ = features(_images(pixels[:1])).shape
    head = nn.Sequential(
        nn.Conv2d(channels, model.head_channels, 1, bias=False),
        nn.BatchNorm2d(model.head_channels),
        nn.Flatten(),
        nn.Dropout(model.dropout),
        nn.Linear(model.head_channels * side**2, model.embedding_size),
        nn.BatchNorm1d(model.embedding_size),
    )
    head[-1].weight.requires_grad_(False)

    @torch.no_grad()
    def embed(pixels: Tensor, mirror: bool) -> Tensor:
        head.eval()
        views = ([images, images.flip(3)][: 1 + mirror] for images in map(_images, pixels.split(128)))
        units = normalize(torch.cat([sum(head(features(view)) for view in each) for each in views]))
        head.train()
        return units

    prototypes = nn.Parameter(0.01 * torch.randn(int(labels.max()) + 1, model.embedding_size))
    optimiser = torch.optim.AdamW([*head.parameters(), prototypes], train.lr, weight_decay=train.weight_decay)
    steps, partitions = len(labels) // train.batch_size, []
    warmup = round(train.warmup_epochs * steps)
    rising = torch.optim.lr_scheduler.LinearLR(optimiser, 1e-6, 1, warmup)
    falling = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, train.epochs * steps - warmup)
    rates = torch.optim.lr_scheduler.SequentialLR(optimiser, [rising, falling], [warmup])
    for epoch in range(train.epochs):
        if weight and epoch in [max(1, due * train.epochs // 21) for due in (1, 11, 17)]:
            partitions.append(learn_partition(embed(pixels, False), labels))
        for batch in torch.randperm(len(labels))[: steps * train.batch_size].view(steps, -1):
            embeddings = head(features(_augment(_images(pixels[batch]), train.views / (train.views + 2))))
            logits = arcface_logits(
                embeddings, prototypes, labels[batch], recipe.loss.scale, recipe.loss.margin
            )
            loss = cross_entropy(logits, labels[batch])
            if partitions:
                penalty = irmv1_penalty(logits, labels[batch], torch.stack(partitions), 2)
                loss = loss + weight * 1.09 ** (21 * epoch // train.epochs - 5) * penalty
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            rates.step()
    tar(embed(data["validation_images"], True), data["validation_labels"], recipe.eval.far)
    score = tar(embed(data["test_images"], True), data["test_labels"], recipe.eval.far)
    return time.perf_counter() - started, score


def _images(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float()


def _augment(images: Tensor, chance: float) -> Tensor:
    """The flip and, for that share of the images, a change of scale and place."""
    count = len(images)
    on = torch.rand(count, 1) < chance
    scales = 1 / (1 + on * (0.4 * torch.rand(count, 1) - 0.2))
    matrices = torch.zeros(count, 2, 3)
    matrices[:, 0, :1], matrices[:, 1, 1:2] = scales * torch.where(torch.rand(count, 1) < 0.5, -1, 1), scales
    matrices[:, :, 2] = on * (0.2 * torch.rand(count, 2) - 0.1)
    grid = affine_grid(matrices, list(images.shape), align_corners=False)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)
