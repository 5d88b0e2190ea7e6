"""Collectives over the default process group. Without one, there is a single worker and they do nothing."""

from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Value = TypeVar("Value")


def workers() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        values = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(values)
        return values

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return total(gradient)


def total(values: Tensor) -> Tensor:
    """The sum over workers. Its gradient is summed too, which averaging the workers' gradients undoes."""
    return _Sum.apply(values) if workers() > 1 else values


def concatenate(values: Tensor) -> Tensor:
    """Every worker's tensor, end to end and without gradient. They must have one shape."""
    values = values.detach()
    if workers() == 1:
        return values
    parts = [torch.empty_like(values) for _ in range(workers())]
    dist.all_gather(parts, values)
    return torch.cat(parts)


def collect(value: Value) -> list[Value]:
    """Every worker's value, by rank."""
    values = [value] * workers()
    if workers() > 1:
        dist.all_gather_object(values, value)
    return values


def adopt_first(*tensors: Tensor) -> None:
    """Overwrite the tensors with the first worker's, because GPUs need not repeat each other exactly."""
    if workers() > 1:
        for tensor in tensors:
            dist.broadcast(tensor.detach(), 0)
