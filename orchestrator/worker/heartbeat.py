"""Telling slow work from a stall. A run that sends no heartbeat for long enough is ended."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

SECONDS_BETWEEN_BEATS = 2
BUSY = 0.1  # of one core; Ray's own threads use less
LONGEST_STEP = 15  # times the stall limit: an endless loop, or a GPU that waits for a peer, also looks busy


class Pulse:
    """Beats while batches get done, while the processor is busy, and while we wait for storage."""

    def __init__(self, beat: Callable[[float], None], stall_seconds: float) -> None:
        self.epochs = 0.0
        self.between_steps = False
        """Whether all that may happen before the next tick is one more training step."""
        self._beat, self._stall_seconds = beat, stall_seconds
        self._ticked = time.monotonic()
        self._waiting = 0
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "Pulse":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    def tick(self, *_: object) -> None:
        self._ticked = time.monotonic()

    @contextmanager
    def storage(self) -> Iterator[None]:
        """A disk or a bucket may be slow, and another worker would wait for it just as long."""
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1
            self.tick()

    def _watch(self) -> None:
        then, used = time.monotonic(), _processor_seconds()
        while not self._ended.wait(min(SECONDS_BETWEEN_BEATS, self._stall_seconds / 4)):
            now, total = time.monotonic(), _processor_seconds()
            overdue = self.between_steps and now - self._ticked > LONGEST_STEP * self._stall_seconds
            if self._ticked > then or self._waiting or (total - used > BUSY * (now - then) and not overdue):
                self._beat(self.epochs)
            then, used = now, total


def _processor_seconds() -> float:
    """Those of this process and of its children, such as a compiler."""
    total, process = 0.0, psutil.Process()
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(each.cpu_times()[:4])
    return total
