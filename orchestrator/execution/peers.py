"""Agreement between the workers of one run. With a single worker it costs nothing."""

from typing import Any, TypeVar

import torch
import torch.distributed as dist

from fairtrain.distributed import rank

T = TypeVar("T")


def is_leader() -> bool:
    return rank() == 0


def from_leader(value: T) -> T:
    """The first worker's value, on every worker."""
    if not dist.is_initialized():
        return value
    box: list[Any] = [value]
    dist.broadcast_object_list(box, src=0, device=torch.device("cpu"))
    return box[0]


def on_all(holds: bool) -> bool:
    if not dist.is_initialized():
        return holds
    flag = torch.tensor(int(holds))
    dist.all_reduce(flag, dist.ReduceOp.MIN)
    return bool(flag)
