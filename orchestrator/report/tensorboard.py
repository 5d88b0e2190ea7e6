"""Per-epoch curves as TensorBoard event files, one file per run."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orchestrator.report.results import Results, scalars
from orchestrator.store.files import TEMPORARY_SUFFIX

MOST_RUNS = 500
"""TensorBoard itself is of no use with more. `Results.curves` has every run."""
_EVENTS = "events.out.tfevents.0.orchestrator-"


def slug(text: str) -> str:
    """A short file name that every system accepts."""
    return re.sub(r"[^\w.=]+", "-", text).strip("-.")[:50]


def write_tensorboard(results: Results, folder: Path) -> None:
    """A file is named after its run's state, so a rebuild writes only new runs and repeats no event."""
    numbers = {row: index for index, row in enumerate(results.rows, 1)}
    wanted = {
        folder / f"{numbers[run.row]}-{slug(run.row)}" / f"seed-{run.seed}" / (_EVENTS + run.state): history
        for run in results.study.runs[:MOST_RUNS]
        if (history := results.history(run))
    }
    present = set(folder.glob(f"*/*/{_EVENTS}*"))
    for path in wanted.keys() - present:
        _write_events(path, wanted[path])
    for path in present - wanted.keys():
        path.unlink(missing_ok=True)
        for parent in path.parents[:2]:
            if not any(parent.iterdir()):
                parent.rmdir()


@contextmanager
def _torch_hidden() -> Iterator[None]:
    """tensorboardX imports torch if it can, which takes longer than most reports and serves none."""
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules["torch"] is None:
            del sys.modules["torch"]


def _write_events(path: Path, history: list[dict[str, Any]]) -> None:
    # SummaryWriter would start a thread for each run, and name its file after the clock.
    with _torch_hidden():
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import RecordWriter

    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(TEMPORARY_SUFFIX)
    writer = RecordWriter(str(temporary))
    writer.write(Event(file_version="brain.Event:2").SerializeToString())
    seconds = 0.0
    for entry in history:
        seconds += entry.get("seconds", 0)
        values = [{"tag": name, "simple_value": value} for name, value in scalars(entry).items()]
        writer.write(
            Event(wall_time=seconds, step=entry["epoch"], summary={"value": values}).SerializeToString()
        )
    writer.close()
    temporary.replace(path)
