"""What each of two workers does for test_workers.py. They start once, since starting is slow."""

import os
from datetime import timedelta
from functools import partial
from types import SimpleNamespace
from unittest import mock

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.functional import normalize

from fairtrain import distributed
from fairtrain.errors import DivergedError
from fairtrain.losses import LOSSES
from fairtrain.methods import METHODS
from fairtrain.methods.invreg import invariance_penalty
from fairtrain.training.gradients import GradientAverage
from tests.training.runs import (
    BACKBONES,
    EVERY_RUN,
    QUICK_PASS,
    comparable,
    on_timm,
    spoil_loss,
    train,
    trainer,
    whole_and_resumed,
)

OBJECTIVES = [
    ("cifp_cosface", None),
    ("cifp_arcface", "irmv1"),
    ("arcface", "irmv1"),
    *((name, "irmv1") for name in ("adaface", "curricularface", "magface")),
    *(("cosface", method) for method in ("groupdro", "reweight")),
    ("cifp_arcface", "rex"),
]
RUNS = {
    "invreg": {"method": "invreg", "loss": "cifp_arcface", "partitions": 1},
    "groupdro": {"method": "groupdro", "loss": "adaface"},
    "mixfair": {"method": "mixfair"},
    "pass": {"method": "pass", **QUICK_PASS},
    "accumulated": {"train": {"accumulate": 2, "optimizer": "adamw", "lr": 0.01, "crop": 0.5}},
}


def gradients(name, penalty):
    """The gradients, averaged over workers, when they share out one fixed batch of embeddings."""
    torch.manual_seed(0)
    loss = LOSSES[name](LOSSES.settings(name), 6, 13).double()
    labels, partitions = torch.randint(13, (24,)).sort().values, torch.randint(3, (2, 13))
    partitions[0] = torch.arange(13) // 5  # so that each worker lacks a subset
    x = (normalize(loss.prototypes.detach())[labels] + 0.3 * torch.randn(24, 6)).requires_grad_()
    own_x, own_labels = (values.chunk(distributed.workers())[distributed.rank()] for values in (x, labels))
    losses = loss(own_x, own_labels)
    value = losses.values.mean()
    if penalty in METHODS:
        method = METHODS[penalty](METHODS.settings(penalty), 6, 13)
        method.weights = torch.tensor([0.5, 1, 3])
        groups = partitions[0, own_labels]
        value = method.objective(
            SimpleNamespace(classify=lambda: losses, groups=groups, group_names="abc", logged={})
        )
    elif penalty:
        value = value + invariance_penalty(losses, partitions[:, own_labels], 3, penalty)
    return [
        distributed.total(one) / distributed.workers()
        for one in (*torch.autograd.grad(value, (x, loss.prototypes)), *loss.buffers())
    ]


def averaged():
    """Gradients of a network with several buckets and an unused parameter, on inputs shared out."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 2), nn.Flatten(), nn.Linear(16, 5), nn.Linear(5, 2))
    network.to(memory_format=torch.channels_last)
    network[0].unused = nn.Parameter(torch.ones(2))
    images = torch.randn(8, 3, 3, 3).chunk(distributed.workers())[distributed.rank()]
    with mock.patch("fairtrain.training.gradients.BUCKET_NUMBERS", 10):
        average = GradientAverage([network])
    for _ in range(2):
        network.zero_grad()
        average.expect([network])
        network(images).square().mean().backward()
        average.finish()
    return {name: weights.grad for name, weights in network.named_parameters() if "unused" not in name}


def failure():
    run = trainer()
    if distributed.rank() == 1:
        spoil_loss(run, step=3)
    try:
        train(run)
    except DivergedError as error:
        return str(error)


def labels_seen():
    run, seen = trainer(), []
    run.loss.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[1]))
    train(run, 1)
    return torch.stack(seen)


def work(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=120))
    results = {
        "gradients": {objective: gradients(*objective) for objective in OBJECTIVES},
        "resumed": {name: whole_and_resumed(partial(trainer, **run)) for name, run in RUNS.items()},
        "network": comparable(train(trainer(**RUNS["pass"])).network.state_dict()),
        "state": train(trainer(), 1).state_dict(),
        "on timm": [
            comparable(train(on_timm(stages, **run)).network.state_dict())
            for run in EVERY_RUN
            for stages in BACKBONES
        ],
        "accumulated": comparable(train(trainer(**RUNS["accumulated"])).network.state_dict()),
        "labels": labels_seen(),
        "averaged": averaged(),
        "failure": failure(),
    }
    torch.save(results, folder / f"{rank}.pt")
    dist.destroy_process_group()
