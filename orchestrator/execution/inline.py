"""`--debug`: one worker, in this process, where a breakpoint works and an error shows its traceback."""

import threading
from bdb import BdbQuit
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from orchestrator.errors import ExecutionError
from orchestrator.messages import Finished, Ready, Stored, TrialReport, TrialStep
from orchestrator.plan.capacity import Capacity, Scaling
from orchestrator.plan.segments import Assignment
from orchestrator.store.records import SearchRecord
from orchestrator.worker.config import StudyConfig
from orchestrator.worker.worker import Worker, describe_failure, open_device

if TYPE_CHECKING:
    from orchestrator.search.proposals import Proposals


class InlinePool:
    dashboard: str | None = None

    def __init__(
        self, name: str, study: StudyConfig, capacity: Capacity, gpu: int, say: Callable[[str], None]
    ):
        self.workers: dict[str, Scaling] = {}
        self._name, self._capacity, self._gpu, self._say = name, capacity, gpu, say
        self._worker = Worker("this process", study, self._tell)
        self._events: deque[Any] = deque()
        self._assignment: Assignment | None = None
        self._handle: Callable[[Any], None] = self._events.append
        self._turn = threading.Lock()  # the heartbeat and the checkpoint writer have threads of their own
        self._proposals: Proposals | None = None

    def scale(self, demand: Mapping[Scaling, int], idle: set[str]) -> list[str]:
        name, wanted = self._worker.name, [scaling for scaling, count in demand.items() if count]
        if self.workers.get(name) in wanted or self._assignment or self._events or not wanted:
            return []
        self.workers = {name: wanted[0]}
        self._events.append(Ready(name))
        return [name]

    def shortfall(self, scaling: Scaling) -> str | None:
        return None

    def assign(self, worker: str, assignment: Assignment, is_new: bool) -> None:
        self._assignment = assignment

    def kill(self, worker: str) -> None:
        """Nothing can stall between two calls of `wait`."""

    def search(self, searches: Sequence[SearchRecord]) -> None:
        from orchestrator.search.proposals import Proposals

        self._proposals = Proposals(searches, self._events.append)
        self._events += self._proposals.ask()

    def answer(self, trial: TrialStep, report: TrialReport) -> None:
        assert self._proposals
        self._events.extend(self._proposals.ask() if self._proposals.tell(trial, report) else [trial])

    def wait(self, seconds: float, handle: Callable[[Any], None]) -> None:
        self._handle = handle
        if assignment := self._assignment:
            self._events.append(self._do(assignment))
            self._assignment = None
        while self._events:
            handle(self._events.popleft())

    def _do(self, assignment: Assignment) -> Finished:
        self._say(f"{self._name} / {assignment.title}")
        scaling = self._capacity.resolve(assignment.segment.run.scaling)
        device = torch.device("cuda", self._gpu) if scaling.gpus else torch.device("cpu")
        open_device(device, scaling.cpus or 1)
        try:
            return Finished(self._worker.name, unreadable=self._worker.do(assignment, device, wait=False))
        except BdbQuit:
            raise KeyboardInterrupt from None
        except ExecutionError:
            raise
        except Exception as error:
            self._say((failure := describe_failure(error)).log)
            return Finished(self._worker.name, failure)

    def _tell(self, event: Any) -> None:
        with self._turn:
            if isinstance(event, Stored) and event.summary:
                self._say(f"  {event.summary}")
            self._handle(event)
