"""Scoring a network as an assignment asks, and storing the scores."""

import io
import itertools
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from fairtrain.data.splits import Splits
from fairtrain.evaluation.protocols import Result, evaluate
from fairtrain.methods.invreg.figures import partition_arrays
from fairtrain.scores import SUMMARIES
from fairtrain.training.trainer import Trainer
from orchestrator.plan.scorings import Scoring
from orchestrator.plan.segments import Assignment
from orchestrator.store import Store
from orchestrator.store.index import object_name
from orchestrator.store.records import Provenance, ScoreRecord, StoredScore
from orchestrator.worker.checkpoints import Report
from orchestrator.worker.guard import Guard
from orchestrator.worker.heartbeat import Pulse
from orchestrator.worker.peers import is_leader


@dataclass(frozen=True)
class Job:
    """An assignment, with all that a worker does it with."""

    assignment: Assignment
    splits: Splits
    guard: Guard
    device: torch.device
    store: Store
    pulse: Pulse
    report: Report
    show: Callable[[list[dict[str, float]]], None]
    """Tells the session the numbers of epochs that have ended."""

    def model_settings(self) -> Any:
        """The run's, with any pretrained weights as a file on this machine."""
        run = self.assignment.segment.run
        if not run.pretrained:
            return run.settings.model
        with self.pulse.storage():
            return run.settings.model.model_copy(update={"pretrained": run.pretrained.locate(self.store)})


def score(job: Job, network: Any, weights: str, origin: Provenance, trainer: Trainer | None = None) -> None:
    due = sorted(job.assignment.scorings, key=lambda each: each.set)
    for name, group in itertools.groupby(due, lambda each: each.set):
        scorings = list(group)
        evaluations = [each.evaluation for each in scorings]
        if name == "train":
            assert trainer is not None
            results = [Result([], partition_arrays(each.protocol, trainer)) for each in evaluations]
        else:
            validation = job.splits.validation if any(each.fitted for each in evaluations) else None
            results = evaluate(network, job.splits.named(name), evaluations, job.device, validation)
        if is_leader():
            with job.pulse.storage():
                job.guard.check()
                _store(job, name, dict(zip(scorings, results, strict=True)), weights, origin)


def _store(
    job: Job, set_name: str, results: Mapping[Scoring, Result], weights: str, origin: Provenance
) -> None:
    written: dict[str, bytes | None] = {}
    for scoring, result in results.items():
        key, content = job.assignment.segment.scorings[scoring], io.BytesIO()
        arrays, scores = (object_name(kind, key, weights) for kind in ("arrays", "scores"))
        np.savez(content, allow_pickle=False, **result.arrays)
        job.store.put(arrays, content.getbuffer())
        record = ScoreRecord(
            scores=[StoredScore(**asdict(each)) for each in result.scores], provenance=origin
        )
        written |= {arrays: None, scores: job.store.write(scores, record)}
    shown = (
        f"{each.metric} {each.group} {each.value:.4g}"
        for result in results.values()
        for each in result.scores
        if each.group in SUMMARIES and each.value is not None
    )
    job.report(written, [], f"{set_name}: {', '.join(shown)}")
