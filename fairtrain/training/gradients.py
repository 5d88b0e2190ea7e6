"""Averages gradients over workers while the backward pass is still running.

DistributedDataParallel regroups its buckets after a process's first step. That changes the order of
sums, so on three or more workers a resumed run would round differently. These buckets are fixed.
"""

import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import torch.distributed as dist
from torch import Tensor, nn

from fairtrain import distributed

BUCKET_NUMBERS = 6_000_000


class Bucket:
    """Parameters whose gradients travel as one message."""

    def __init__(self, parameters: list[Tensor]) -> None:
        sizes = [weights.numel() for weights in parameters]
        self.flat = parameters[0].new_empty(sum(sizes))
        self.views = {
            weights: part.as_strided(weights.shape, weights.stride())
            for weights, part in zip(parameters, self.flat.split(sizes), strict=True)
        }
        self.arrived = 0

    def send(self) -> Any:
        for weights, view in self.views.items():
            weights.grad = view.zero_() if weights.grad is None else view.copy_(weights.grad)
        return dist.all_reduce(self.flat.div_(distributed.workers()), async_op=True)


def _buckets(module: nn.Module) -> Iterator[Bucket]:
    """From the last layer to the first, which is about the order in which gradients arrive."""
    members: list[Tensor] = []
    for weights in reversed([weights for weights in module.parameters() if weights.requires_grad]):
        members.append(weights)
        if sum(member.numel() for member in members) >= BUCKET_NUMBERS:
            yield Bucket(members)
            members = []
    if members:
        yield Bucket(members)


class GradientAverage:
    """Call `expect` before a step's last backward pass and `finish` after it. One worker needs neither."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        self._buckets = {
            module: list(_buckets(module)) if distributed.workers() > 1 else [] for module in modules
        }
        self._owners = {
            weights: bucket
            for buckets in self._buckets.values()
            for bucket in buckets
            for weights in bucket.views
        }
        self._waiting: deque[Bucket] = deque()
        self._sent: list[Any] = []
        # The hooks refer to this object weakly, or a finished run's parameters would never be freed.
        arrive = weakref.WeakMethod(self._arrive)
        for weights in self._owners:
            weights.register_post_accumulate_grad_hook(
                lambda weights: (method := arrive()) and method(weights)
            )

    def expect(self, modules: Sequence[nn.Module]) -> None:
        """Name the modules that train in this step, in the order in which their gradients arrive."""
        for bucket in chain(*self._buckets.values()):  # earlier parts of the batch have arrived too
            bucket.arrived = 0
        self._waiting.extend(bucket for module in modules for bucket in self._buckets[module])

    def _arrive(self, weights: Tensor) -> None:
        self._owners[weights].arrived += 1
        # Always in one order, because all workers must send the same bucket at the same time.
        while self._waiting and self._waiting[0].arrived == len(self._waiting[0].views):
            self._sent.append(self._waiting.popleft().send())

    def finish(self) -> None:
        while self._waiting:  # these have parameters that the step did not use
            self._sent.append(self._waiting.popleft().send())
        while self._sent:
            self._sent.pop().wait()
