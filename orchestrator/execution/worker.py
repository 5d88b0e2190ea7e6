"""The function that every Ray Train worker runs: take jobs until told to retire."""

import os
import pickle
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import psutil
import ray

from orchestrator.execution.messages import ENGINE, Finished, Job, Ready, Retire, Stop

if TYPE_CHECKING:
    import torch

IDLE_SECONDS = 60  # idle workers check in with each other, so that their collectives never time out
COLLECTIVE_TIMEOUT = timedelta(hours=2)  # the others wait while the first worker scores a large set


@dataclass(frozen=True)
class Orders:
    """What a worker group is told when it starts."""

    board: Any
    lanes: tuple[str, ...]
    """One lane for the whole group, or one for each of its workers."""
    threads: int
    device_type: str
    meeting_file: str | None
    """Where workers on one machine meet. torch's own rendezvous would listen on every interface."""
    environment: dict[str, str]


def serve(config: dict[str, Orders]) -> None:
    orders = config["orders"]
    os.environ.update(orders.environment)
    # torch is imported here, so that Ray Train's controller, which also loads this module, goes without it.
    import torch

    from orchestrator.execution.peers import from_leader, is_leader

    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    together = size > len(orders.lanes)
    lane = orders.lanes[0 if together else rank]
    torch.set_num_threads(orders.threads)
    device = _device(orders)
    if together:
        _meet(orders, rank, size)
    if is_leader():
        ray.get(orders.board.send.remote([(ENGINE, Ready(lane))]))
    while True:
        mail = ray.get(orders.board.receive.remote(lane, IDLE_SECONDS)) if is_leader() else []
        for message in from_leader(mail):
            if isinstance(message, Retire):
                return
            if isinstance(message, Job):
                _do(message, orders.board, lane, device, together)


def _do(job: Job, board: Any, lane: str, device: "torch.device", together: bool) -> None:
    from orchestrator.execution.peers import is_leader
    from orchestrator.execution.segment import SegmentRunner, describe_failure

    def tell(message: Any) -> bool:
        return Stop(job.number) not in ray.get(board.exchange.remote(ENGINE, message, lane))

    try:
        for plugin in pickle.loads(job.plugins):
            plugin.load()
        SegmentRunner(pickle.loads(job.segment), lane, device, tell).work()
    except Exception as error:
        failure = describe_failure(error)
        # After any other error the peers may be stuck in a collective, or the GPU unusable.
        reusable = failure.diverged or not (together or device.type == "cuda")
        if is_leader() or not reusable:
            broken_link = together and not failure.diverged and _is_broken_link(error)
            if not broken_link:
                ray.get(board.send.remote([(ENGINE, Finished(lane, failure, reusable))]))
        if not reusable:
            raise
    else:
        if is_leader():
            ray.get(board.send.remote([(ENGINE, Finished(lane))]))


def _is_broken_link(error: Exception) -> bool:
    """Whether a peer has died. That is the loss of a worker, and no fault of the run's."""
    import torch.distributed as dist

    return isinstance(error, dist.DistError) or "gloo/transport" in str(error)


def _device(orders: Orders) -> "torch.device":
    import torch

    if orders.device_type == "cpu":
        return torch.device("cpu")
    from ray.train.torch import get_device

    torch.cuda.set_device(device := get_device())
    return device


def _meet(orders: Orders, rank: int, size: int) -> None:
    import torch.distributed as dist
    from ray.train.collective import broadcast_from_rank_zero

    backend = "gloo" if orders.device_type == "cpu" else "cpu:gloo,cuda:nccl"
    store: dist.Store
    host = ray.util.get_node_ip_address()
    # Gloo would go by the host's name, which often resolves to an address that other nodes cannot reach.
    own = [name for name, found in psutil.net_if_addrs().items() if host in (each.address for each in found)]
    if orders.meeting_file:
        os.environ.update(GLOO_SOCKET_IFNAME=own[0], NCCL_SOCKET_IFNAME=own[0])
        store = dist.FileStore(orders.meeting_file, size)
    else:
        if own:
            os.environ.setdefault("GLOO_SOCKET_IFNAME", own[0])
        server = dist.TCPStore(host, 0, size, is_master=True, wait_for_workers=False) if rank == 0 else None
        host, port = broadcast_from_rank_zero((host, server.port) if server else None)
        store = server or dist.TCPStore(host, port, size)
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=COLLECTIVE_TIMEOUT)
