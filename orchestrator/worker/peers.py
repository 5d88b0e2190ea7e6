"""Agreement between the processes of one worker. With a single process it costs nothing."""

import os
from datetime import timedelta
from typing import Any, TypeVar

import psutil
import torch
import torch.distributed as dist

from fairtrain.distributed import rank
from orchestrator.errors import ExecutionError
from orchestrator.worker.config import GroupConfig

# The others wait for as long as the first process scores, or has no work. Heartbeats notice a real stall.
TIMEOUT = timedelta(days=20)
FORMING_TIMEOUT = timedelta(minutes=5)
T = TypeVar("T")


def form_group(group: GroupConfig, rank: int, device: torch.device) -> None:
    """Join the process group, and send one message on the device, because NCCL only starts with that."""
    import ray
    from ray.train.collective import broadcast_from_rank_zero

    size, host = group.processes, ray.util.get_node_ip_address()
    # Gloo would go by the host's name, which often resolves to an address that other nodes cannot reach.
    own = [name for name, found in psutil.net_if_addrs().items() if host in (each.address for each in found)]
    store: dist.Store
    try:
        if group.meeting_file:
            os.environ.update(GLOO_SOCKET_IFNAME=own[0], NCCL_SOCKET_IFNAME=own[0])
            store = dist.FileStore(group.meeting_file, size)
        else:
            if own:
                os.environ.setdefault("GLOO_SOCKET_IFNAME", own[0])
            server = (
                dist.TCPStore(host, 0, size, is_master=True, wait_for_workers=False) if rank == 0 else None
            )
            host, port = broadcast_from_rank_zero((host, server.port) if server else None)
            store = server or dist.TCPStore(host, port, size, timeout=FORMING_TIMEOUT)
        store.set_timeout(FORMING_TIMEOUT)
        backend = "gloo" if device.type == "cpu" else "cpu:gloo,cuda:nccl"
        dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=TIMEOUT)
        dist.all_reduce(probe := torch.ones(1, device=device))
        probe.item()
    except ray.exceptions.RayError:
        raise
    except RuntimeError as error:
        if is_broken_link(error):
            raise
        raise ExecutionError(f"The {size} processes of a run cannot form their group: {error}") from error
    store.set_timeout(TIMEOUT)


def is_broken_link(error: Exception) -> bool:
    """Whether the error is only the echo of a peer's death."""
    signs = ("by peer", "Broken pipe", "remote process exited", "Connection was likely closed")
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)


def is_leader() -> bool:
    return rank() == 0


def from_leader(value: T) -> T:
    """The first process's value, in every process."""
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
