"""One process of a worker, which stays warm from one segment to the next. It knows nothing of Ray."""

import os
import platform
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from fairtrain.data.splits import Splits, open_splits
from fairtrain.errors import DivergedError, InputError
from fairtrain.frozen import model_code
from orchestrator.errors import ExecutionError
from orchestrator.messages import EpochsEnded, Failure, Heartbeat, Stored
from orchestrator.plan.code import Code
from orchestrator.plan.segments import Assignment
from orchestrator.spec.imports import find_version
from orchestrator.spec.plugins import Plugins
from orchestrator.store import Store
from orchestrator.worker.config import StudyConfig
from orchestrator.worker.finished import score_finished
from orchestrator.worker.guard import Guard
from orchestrator.worker.heartbeat import Pulse
from orchestrator.worker.opened import watching
from orchestrator.worker.scoring import Job
from orchestrator.worker.segment import SegmentRunner

MOST_OPEN_SETS = 4


class Worker:
    def __init__(self, name: str, study: StudyConfig, tell: Callable[[Any], None]) -> None:
        self.name, self.study, self._tell = name, study, tell
        self.store = Store(study.results)
        self._check_node()
        self.store.outlast_outages()
        self.code = Code(Plugins.from_json(study.plugins))
        for package, planned in self.code.plugins.packages.items():
            if "." not in package and (found := find_version(package)) != planned:
                raise InputError(
                    f"A plugin imports {package}. The driver has {planned}, and the node {platform.node()} "
                    f"has {found or 'none'}."
                )
        self.code.plugins.load()
        self._splits: dict[str, Splits] = {}

    def do(self, assignment: Assignment, device: torch.device, wait: bool) -> str | None:
        """Returns the checkpoint to start from if that cannot be read. `wait` lets it show up late."""
        settings = assignment.segment.run.settings
        key = settings.data.model_dump_json()
        if key not in self._splits:
            self._splits[key] = open_splits(settings.data, self.study.selects)
        if len(self._splits) > MOST_OPEN_SETS:
            del self._splits[next(iter(self._splits))]

        def report(written: dict[str, bytes | None], deleted: list[str], summary: str) -> None:
            self._tell(Stored(self.name, written, deleted, summary))

        def show(entries: list[dict[str, float]]) -> None:
            self._tell(EpochsEnded(self.name, entries))

        with Pulse(
            lambda epochs: self._tell(Heartbeat(self.name, epochs)), 60 * settings.resources.stall_minutes
        ) as pulse:
            with pulse.storage():
                guard = Guard(assignment.segment.run, self.code, splits := self._splits[key], self.store)
            job = Job(assignment, splits, guard, device, self.store, pulse, report, show)
            model_code.set(assignment.segment.run.code[f"model {settings.model.name}"])
            with watching(guard.opened):
                if settings.finished:
                    score_finished(job)
                    return None
                return SegmentRunner(job).work(wait)

    def _check_node(self) -> None:
        missing = [path for path in self.study.shared if not os.access(path, os.R_OK)]
        if not missing and self.study.announcement and not self.store.get(self.study.announcement, wait=True):
            missing = [self.study.results]
        if missing:
            raise InputError(
                f"The node {platform.node()} cannot reach {', '.join(missing)}. "
                "The results and the data must have the same path on every node."
            )


def open_device(device: torch.device, threads: int) -> None:
    """Try one kernel, since torch also counts the GPUs that its build has none for."""
    torch.set_num_threads(threads)
    try:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError, AttributeError) as error:
        raise ExecutionError(
            f"torch {torch.__version__} cannot use the GPU of {platform.node()}: "
            f"{str(error).splitlines()[0]}\n"
            "Install a build of torch for this card and driver (pytorch.org/get-started lists them; cards "
            "before Turing, such as the V100, need a CUDA 12.6 build), or train on CPUs with --gpus none."
        ) from error


def describe_failure(error: Exception) -> Failure:
    """The error in a line or two, with the place that raised it unless it is one of our own messages."""
    reason = "\n".join(str(error).splitlines()[:3])[:600]
    log = "".join(traceback.format_exception(error))
    if isinstance(error, DivergedError):
        return Failure(reason, "it diverged", log, diverged=True)
    if isinstance(error, InputError):
        return Failure(reason, "an input could not be used", log)
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in reversed(frames) if "/torch/" not in frame.filename), frames[-1])
    memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in reason
    kind = "Out of memory; try a smaller train.batch_size" if memory else type(error).__name__
    place = f"{Path(frame.filename).name}:{frame.lineno}"
    return Failure(f"{kind}: {reason} ({place})", f"{kind} in {place}", log)
