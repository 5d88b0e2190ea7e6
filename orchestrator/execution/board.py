"""Mailboxes on the cluster, and the task that shows a run in the dashboard."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import Any

import ray

from orchestrator.execution.messages import Finished


class Board:
    """An actor that holds messages until their receiver asks for them."""

    def __init__(self) -> None:
        self._boxes: dict[str, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)

    async def send(self, messages: list[tuple[str, Any]]) -> None:
        for box, message in messages:
            self._boxes[box].put_nowait(message)

    async def receive(self, box: str, timeout: float | None = None) -> list[Any]:
        """All that is in the mailbox, after waiting for something if it is empty."""
        queue, messages = self._boxes[box], []
        if queue.empty() and timeout != 0:
            with suppress(TimeoutError):
                messages.append(await asyncio.wait_for(queue.get(), timeout))
        return messages + [queue.get_nowait() for _ in range(queue.qsize())]

    async def exchange(self, to: str, message: Any, box: str) -> list[Any]:
        await self.send([(to, message)])
        return await self.receive(box, 0)


class RunFailedError(Exception):
    """Marks a run's task as failed in the dashboard."""


def show_run(board: Any, box: str) -> None:
    """A task that lasts as long as a segment, prints its log and ends as it does."""
    while True:
        for message in ray.get(board.receive.remote(box)):
            if not isinstance(message, Finished):
                print(message, flush=True)
            elif message.failure:
                raise RunFailedError(f"{message.failure.reason}\n{message.failure.log}")
            else:
                return


def beside_driver() -> dict[str, Any]:
    """Options for an actor or task that takes no cores, and cannot be lost with a worker's node."""
    return {"num_cpus": 0, "label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}
