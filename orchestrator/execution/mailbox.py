"""The one actor through which messages pass. Its page on the dashboard is where the runs are shown."""

import asyncio
import pickle
import sys
from collections import defaultdict
from typing import Any

import ray

from orchestrator.messages import SESSION, Finished, Lost, Stored
from orchestrator.worker.config import StudyConfig

hidden = ray.method(enable_task_events=False)


class RunFailedError(Exception):
    """Marks a run's task as failed in the dashboard."""


class Runs:
    def __init__(self, study: StudyConfig) -> None:
        self._study = study
        self._boxes: dict[str, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        self._processes: dict[str, list[bytes]] = defaultdict(list)
        self._running: dict[str, tuple[str, asyncio.Future[str]]] = {}

    @hidden
    async def id(self) -> str | None:
        return ray.get_runtime_context().get_actor_id()

    @hidden
    async def register(self, worker: str, actor: bytes) -> StudyConfig:
        """The process's handle stays pickled, because reading it would import all of Ray Train."""
        self._processes[worker].append(actor)
        return self._study

    async def train(self, worker: str, job: bytes, title: str) -> None:
        """Hand a segment to a worker. The task is named after the run, and lasts and ends as that does."""
        _show(f"{title}: started")
        self._running[worker] = title.rpartition(" / ")[0], (ending := asyncio.Future[str]())
        self._boxes[worker].put_nowait(job)
        if failure := await ending:
            _show(f"{title}: failed: {failure}")
            raise RunFailedError(failure)

    @hidden
    async def send(self, address: str, message: Any) -> None:
        self._boxes[address].put_nowait(message)
        match message:
            case Stored(worker, summary=summary) if summary and worker in self._running:
                _show(f"{self._running[worker][0]}: {summary}")
            case Finished(worker, failure):
                self._end(worker, f"{failure.reason}\n{failure.log}" if failure else "")
            case Lost(workers, reason):
                for worker in workers:
                    self._end(worker, f"Its worker was lost: {reason}")

    @hidden
    async def next(self, address: str) -> Any:
        return await self._boxes[address].get()

    @hidden
    async def events(self) -> list[Any]:
        """All that there is for the session, after waiting for something if there is nothing."""
        box = self._boxes[SESSION]
        return [await box.get()] + [box.get_nowait() for _ in range(box.qsize())]

    @hidden
    async def kill(self, worker: str) -> None:
        self._end(worker, "It stalled.")
        for actor in self._processes.pop(worker, ()):
            ray.kill(pickle.loads(actor))

    def _end(self, worker: str, failure: str) -> None:
        if worker in self._running:
            self._running.pop(worker)[1].set_result(failure)


def _show(line: str) -> None:
    print(line, file=sys.stderr, flush=True)  # the tab that the page opens on
