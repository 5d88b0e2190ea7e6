"""`--debug`: one lane, in this process, where a breakpoint works and an error shows its traceback."""

import queue
from bdb import BdbQuit
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch

from fairtrain.errors import InputError
from orchestrator.execution.lanes import Inbox
from orchestrator.execution.messages import Finished, Ready
from orchestrator.execution.segment import Assignment, SegmentRunner, describe_failure
from orchestrator.plan.capacity import Shape


class InlineLane:
    def __init__(self, inbox: Inbox, say: Callable[[str], None]) -> None:
        self.inbox, self.say = inbox, say
        self.shapes: dict[str, Shape] = {}
        self._next: tuple[str, Assignment] | None = None
        self._wanted = True

    def balance(self, waiting: Mapping[Shape, int], expected: Mapping[Shape, int], idle: set[str]) -> None:
        if waiting and not self._next and not waiting.keys() & self.shapes.values():
            shape = next(iter(waiting))
            if shape.workers > 1:
                raise InputError("--debug runs in one process, so resources.workers must be 1.")
            self.shapes = {str(shape): shape}
            self.inbox.put(Ready(str(shape)))

    def begin(self, lane: str, assignment: Assignment, title: str) -> None:
        self._next, self._wanted = (lane, assignment), True
        self.say(title)

    def log(self, lane: str, line: str) -> None:
        self.say(f"  {line}")

    def stop(self, lane: str) -> None:
        self._wanted = False

    def end(self, finished: Finished) -> None:
        self._next = None
        if finished.failure:
            self.say(finished.failure.log)

    def forget(self, lanes: tuple[str, ...], reason: str) -> bool:
        return True

    def wait(self, seconds: float, handle: Callable[[Any], None]) -> None:
        def tell(message: Any) -> bool:
            self.inbox.put(message)
            drain()
            return self._wanted

        def drain() -> None:
            while not self.inbox.empty():
                handle(self.inbox.get())

        if not self._next:
            with suppress(queue.Empty):
                tell(self.inbox.get(timeout=seconds))
            return
        lane, assignment = self._next
        shape = self.shapes[lane]
        torch.set_num_threads(shape.cpus)
        try:
            SegmentRunner(assignment, lane, torch.device(shape.device_type), tell).work()
        except BdbQuit:
            raise KeyboardInterrupt from None
        except Exception as error:
            tell(Finished(lane, describe_failure(error)))
        else:
            tell(Finished(lane))
