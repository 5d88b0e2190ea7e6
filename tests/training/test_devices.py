"""The accelerator's path without one. A meta tensor refuses to meet a CPU tensor, or to tell its value."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fairtrain.methods.base import Batch
from fairtrain.methods.invreg.objective import PartitionBatch, Positives, contrastive_loss
from tests.training.runs import trainer

META = torch.device("meta")


class OneDevice(TorchDispatchMode):
    """Checks every operation's devices, as not all meta kernels do."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each) and each.dim()]
        assert len({each.device for each in tensors}) <= 1, operation
        if operation.overloadpacket is torch.ops.aten._fused_sgd_:  # it has no meta kernel
            return None
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "settings",
    [
        *({"loss": name} for name in ("softmax", "arcface", "cifp_arcface")),
        *({"method": "invreg", "penalty": penalty} for penalty in ("irmv1", "rex")),
        *({"method": name} for name in ("mixup", "manifold_mixup")),
        {"method": "mixfair", "fp_margin": True},
    ],
    ids=str,
)
def test_a_step_stays_on_the_device_and_reads_nothing_back(settings, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know meta
    for name in ("SGD", "Adam"):  # nor do the fused optimisers, or GradScaler
        monkeypatch.setattr(f"torch.optim.{name}.step", lambda _: None)
    run = trainer(**settings, device=META)
    run.epoch = 1
    if settings.get("method") == "invreg":
        partitions = torch.zeros(1, 11, dtype=torch.long)
        run.method.set_extra_state({"partitions": partitions, "subsets": [2], "first_active": 0, "weight": 1})
    images, labels = torch.empty(8, 3, 8, 8, device=META), torch.arange(8, device=META)
    with OneDevice():
        assert run.train_step(Batch.of(images, labels)).is_meta


@pytest.mark.parametrize("penalty", ["variance", "irmv1"])
def test_a_partition_step_stays_on_the_device_and_reads_nothing_back(penalty):
    units, logits = (torch.empty(shape, device=META, requires_grad=True) for shape in ((8, 4), (4, 2)))
    with OneDevice():
        positives = Positives(np.arange(8) // 2, META)
        contrastive_loss(units, positives).backward()
        PartitionBatch(units.detach(), positives, penalty).terms(logits).objective(0.2).backward()
    assert units.grad.is_meta and logits.grad.is_meta
