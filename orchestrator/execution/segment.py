"""Training, saving and scoring one segment. Every worker of the run does this in step."""

import io
import itertools
import json
import platform
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from fairtrain.data.settings import FileData, GeneratedData
from fairtrain.data.splits import Splits, open_splits
from fairtrain.errors import DivergedError, InputError
from fairtrain.evaluation.protocols import Result, evaluate
from fairtrain.scores import SUMMARIES
from fairtrain.training.trainer import Trainer
from orchestrator.execution.messages import Failure, Saved, Scored, Stepped
from orchestrator.execution.partitions import partition_arrays
from orchestrator.execution.peers import from_leader, is_leader, on_all
from orchestrator.execution.provenance import provenance
from orchestrator.plan.backlog import Segment
from orchestrator.plan.code import fingerprint
from orchestrator.plan.runs import set_fingerprint
from orchestrator.store import Store
from orchestrator.store.checkpoints import KEPT, PARTIAL, ROLLING
from orchestrator.store.records import ScoreRecord, StateRecord, StoredScore

STEPS_BETWEEN_CHECKS = 8
SECONDS_BETWEEN_REPORTS = 2

Tell = Callable[[Any], bool]
"""Passes a message to the engine, and returns whether the segment is still wanted."""


@dataclass(frozen=True)
class Assignment:
    segment: Segment
    results: Path
    selects: bool


def describe_failure(error: Exception) -> Failure:
    """The error in a line or two, with the place that raised it unless it is one of our own messages."""
    reason = "\n".join(str(error).splitlines()[:3])[:600]
    if not isinstance(error, InputError | DivergedError):
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((frame for frame in reversed(frames) if "/torch/" not in frame.filename), frames[-1])
        memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in reason
        kind = "Out of memory; try a smaller train.batch_size" if memory else type(error).__name__
        reason = f"{kind}: {reason} ({Path(frame.filename).name}:{frame.lineno})"
    return Failure(reason, "".join(traceback.format_exception(error)), isinstance(error, DivergedError))


@lru_cache(maxsize=4)
def _splits(kind: type[GeneratedData | FileData], settings: str, selects: bool) -> Splits:
    return open_splits(kind.model_validate(json.loads(settings)), selects)


class SegmentRunner:
    def __init__(self, assignment: Assignment, lane: str, device: torch.device, tell: Tell) -> None:
        self.segment, self.run = assignment.segment, assignment.segment.run
        self.lane, self.device, self._tell = lane, device, tell
        self.store = Store(assignment.results)
        data = self.run.settings.data
        self.splits = _splits(type(data), data.model_dump_json(), assignment.selects)
        self._check_inputs()
        self.trainer = Trainer(self.run.settings.setup, self.splits.train, self.run.seed, device)
        self._wanted = True
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[Saved | None] | None = None

    def work(self) -> None:
        """Return when the segment is done, is no longer wanted, or has lost the checkpoint it starts from."""
        try:
            if not self._restore():
                return
            while self.trainer.epoch < self.segment.end and from_leader(self._wanted):
                if self._train_epoch():
                    self._save(
                        self.trainer.epoch, KEPT if self.trainer.epoch in self.segment.keep else ROLLING
                    )
                    self._score()
        finally:
            self._finish_writing()
            self._writer.shutdown()

    def _check_inputs(self) -> None:
        if not self.store.study_names():
            raise InputError(f"The worker on {platform.node()} cannot reach {self.store.results}.")
        if edited := [part for part, code in self.run.code.items() if fingerprint(part) != code]:
            raise InputError(
                f"The worker's code for {', '.join(edited)} is not the driver's. "
                "Either it was edited after the study started, or a node has another version."
            )
        if edited := [
            name for name, data in self.run.data.items() if set_fingerprint(self.splits, name) != data
        ]:
            raise InputError(f"The worker's {', '.join(edited)} set is not the one that was planned with.")

    def _restore(self) -> bool:
        start, keys, checkpoints = self.segment.start, self.run.keys, self.store.checkpoints
        if start > 0:
            if start in self.segment.keep and is_leader():
                checkpoints.keep(keys[start])
            if not self._load(checkpoints.read(keys[start])):
                return False
        self._score()
        if start < self.segment.end:
            self._load(checkpoints.read(keys[start + 1], (PARTIAL,)))
        return True

    def _load(self, content: bytes | None) -> bool:
        if not on_all(content is not None) or content is None:
            return False
        self.trainer.load_state_dict(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True))
        return True

    def _train_epoch(self) -> bool:
        trainer, epoch = self.trainer, self.trainer.epoch
        saved = reported = time.monotonic()
        for step, _ in enumerate(trainer.train_epoch(), 1):
            if self._writing and self._writing.done():
                self._finish_writing()
            if step % STEPS_BETWEEN_CHECKS or trainer.epoch > epoch:
                continue
            now = time.monotonic()
            if now - reported > SECONDS_BETWEEN_REPORTS:
                reported = now
                self.tell(Stepped(self.lane, epoch + min(1, trainer.step / trainer.steps_per_epoch)))
            wanted, due = from_leader(
                (self._wanted, now - saved > 60 * self.run.settings.resources.checkpoint_minutes)
            )
            if not wanted:
                return False
            if due:
                saved = now
                self._save(epoch + 1, PARTIAL)
        return True

    def _save(self, epoch: int, kind: str) -> None:
        """Take a copy of the state now, and write it while training goes on."""
        state = self.trainer.state_dict()
        if is_leader():
            content = io.BytesIO()
            torch.save(state, content)
            record = StateRecord(history=self.trainer.history, provenance=provenance(self.run, self.device))
            self._finish_writing()
            self._writing = self._writer.submit(self._write, epoch, kind, content, record)

    def _write(self, epoch: int, kind: str, content: io.BytesIO, record: StateRecord) -> Saved | None:
        keys, checkpoints = self.run.keys, self.store.checkpoints
        if kind != PARTIAL:
            self.store.put_state(keys[epoch], record)
        checkpoints.write(keys[epoch], kind, content.getbuffer())
        if kind == PARTIAL:
            return None
        checkpoints.remove(keys[epoch - 1], ROLLING)
        if not checkpoints.has(keys[epoch - 1]) and not checkpoints.is_damaged(keys[epoch - 1]):
            self.store.path("states", keys[epoch - 1]).unlink(missing_ok=True)
        numbers = (
            f"{name} {value:.4g}" for name, value in record.history[-1].items() if isinstance(value, float)
        )
        return Saved(self.lane, epoch, f"epoch {epoch} of {self.run.epochs}: {', '.join(numbers)}")

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None
        if writing and (saved := writing.result()):
            self.tell(saved)

    def _score(self) -> None:
        due = sorted(
            (each for each in self.segment.scorings if each.epoch == self.trainer.epoch),
            key=lambda each: each.set,
        )
        for name, group in itertools.groupby(due, key=lambda each: each.set):
            scorings, faces = list(group), self.splits.named(name)
            if name == "train":
                results = [
                    Result([], partition_arrays(each.evaluation.protocol, self.trainer)) for each in scorings
                ]
            else:
                results = evaluate(
                    self.trainer.network, faces, [each.evaluation for each in scorings], self.device
                )
            if not is_leader():
                continue
            self._finish_writing()  # a score marks a run as done, so its checkpoint comes first
            for scoring, result in zip(scorings, results, strict=True):
                scores = [StoredScore(**asdict(score)) for score in result.scores]
                record = ScoreRecord(scores=scores, provenance=provenance(self.run, self.device))
                self.store.put_scores(self.segment.scorings[scoring], record, result.arrays)
            shown = (
                score
                for result in results
                for score in result.scores
                if score.group in SUMMARIES and score.value is not None
            )
            self.tell(
                Scored(
                    self.lane,
                    f"{name}: " + ", ".join(f"{each.metric} {each.group} {each.value:.4g}" for each in shown),
                )
            )

    def tell(self, message: Any) -> None:
        if is_leader():
            self._wanted &= self._tell(message)
