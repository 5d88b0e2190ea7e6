"""Per-epoch curves as TensorBoard event files, one file per run."""

import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orchestrator.report.results import Results, scalars
from orchestrator.store.objects import Objects
from orchestrator.store.outputs import EVENTS

MOST_RUNS = 500
"""TensorBoard itself is of no use with more. `Results.curves` has every run."""


def slug(text: str) -> str:
    """A short file name that every system accepts."""
    return re.sub(r"[^\w.=]+", "-", text).strip("-.")[:50]


def _run_folder(row: int | None, name: str, seed: int) -> str:
    return f"{row or 'trials/'}{'-' * bool(row)}{slug(name)}/seed-{seed}"


class LiveCurves:
    """The epochs of runs in progress. TensorBoard notices new files, so each flush writes one for a run."""

    def __init__(self, folder: Objects) -> None:
        self._folder = folder
        self._histories: dict[str, dict[int, dict[str, float]]] = {}
        self._written: dict[str, int] = {}

    def add(self, row: int | None, name: str, seed: int, entries: list[dict[str, float]]) -> None:
        run = _run_folder(row, name, seed)
        if run in self._histories or len(self._histories) < MOST_RUNS:
            self._histories.setdefault(run, {}).update({int(entry["epoch"]): entry for entry in entries})

    def flush(self) -> None:
        for run, history in self._histories.items():
            if len(history) > (done := self._written.get(run, 0)):
                # The name sorts before that of the finished run's file, which replaces these.
                self._folder.put(f"{run}/{EVENTS}-{done:05d}", _events(list(history.values()), done))
                self._written[run] = len(history)


def write_tensorboard(results: Results, folder: Objects) -> None:
    """A file is named after its run's weights, so a rebuild writes only new runs and repeats no event."""
    numbers = {row: index for index, row in enumerate(results.rows, 1)}
    wanted = {}
    for run in results.study.runs[:MOST_RUNS]:
        if history := results.history(run):
            file = EVENTS + run.state + results.weights[run.state]
            wanted[f"{_run_folder(numbers[run.row], run.row, run.seed)}/{file}"] = history
    present = {name for name in folder.list() if f"/{EVENTS}" in name}
    for name in wanted.keys() - present:
        folder.put(name, _events(wanted[name]))
    for name in present - wanted.keys():
        folder.delete(name)
    folder.prune()


@contextmanager
def _torch_hidden() -> Iterator[None]:
    """tensorboardX imports torch if it can, which takes longer than most reports and serves none."""
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules["torch"] is None:
            del sys.modules["torch"]


def _events(history: list[dict[str, Any]], skipped: int = 0) -> bytes:
    # SummaryWriter would start a thread for each run, and name its file after the clock.
    with _torch_hidden():
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import RecordWriter

    events, seconds = [Event(file_version="brain.Event:2")], 0.0
    for entry in history:
        seconds += entry.get("seconds", 0)
        values = [{"tag": name, "simple_value": value} for name, value in scalars(entry).items()]
        events.append(Event(wall_time=seconds, step=entry["epoch"], summary={"value": values}))
    with tempfile.NamedTemporaryFile() as file:
        writer = RecordWriter(file.name)
        for event in events[:1] + events[1 + skipped :]:
            writer.write(event.SerializeToString())
        writer.close()
        return Path(file.name).read_bytes()
