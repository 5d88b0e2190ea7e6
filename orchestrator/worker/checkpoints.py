"""A segment's checkpoints: reading the one that it starts from, and writing while training goes on."""

import io
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from orchestrator.store import Store
from orchestrator.store.index import PARTIAL, ROLLING
from orchestrator.worker.peers import is_leader, on_all

Report = Callable[[dict[str, bytes | None], list[str], str], None]
"""Tells the session what has been written, what is about to be deleted, and a line for the log."""


class Checkpoints:
    def __init__(self, store: Store, report: Report) -> None:
        self.store, self._report = store, report
        self._superseded: list[str] = []
        """The resume points that the next checkpoint makes needless."""
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def read(self, name: str, wait: bool) -> dict[str, Any] | None:
        """The state, unless some process of this worker finds it missing or damaged."""
        content = self.store.get(name, wait)
        if not on_all(content is not None) or content is None:
            return None
        self._superseded += [name] * name.endswith((ROLLING, PARTIAL))
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)

    def write(
        self, name: str, state: dict[str, Any], summary: str, also: Callable[[], dict[str, bytes]]
    ) -> None:
        """Start writing. `also` then stores the records that go with the checkpoint, and returns them."""
        if is_leader():
            content = io.BytesIO()
            torch.save(state, content)
            self.wait()
            self._writing = self._writer.submit(self._write, name, content, summary, also)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._writer.shutdown()

    def _write(
        self, name: str, content: io.BytesIO, summary: str, also: Callable[[], dict[str, bytes]]
    ) -> None:
        self.store.put(name, content.getbuffer())
        # A run with other settings can use an epoch's end, but not the steps that follow it.
        gone = [old for old in self._superseded if old.endswith(PARTIAL) or not name.endswith(PARTIAL)]
        gone = [old for old in gone if old != name]
        # The session hears first, so that it never sends a worker to a checkpoint that has been deleted.
        self._report({name: None, **also()}, gone, summary)
        for old in gone:
            self.store.delete(old)
        self._superseded = [old for old in self._superseded if old not in gone]
        self._superseded += [name] * name.endswith((ROLLING, PARTIAL))
