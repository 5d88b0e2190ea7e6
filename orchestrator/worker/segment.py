"""Restoring, training, saving and scoring one segment. Every process of a worker does this in step."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fairtrain.training.trainer import Trainer
from orchestrator.messages import with_validation_scores
from orchestrator.networks import weights_hash, witness
from orchestrator.store.index import DAMAGED, PARTIAL, ROLLING, object_name
from orchestrator.store.records import Provenance, StateRecord
from orchestrator.text import validation_summary
from orchestrator.worker.checkpoints import Checkpoints
from orchestrator.worker.peers import from_leader, is_leader
from orchestrator.worker.provenance import UNKNOWN, provenance
from orchestrator.worker.scoring import Job, score
from orchestrator.worker.validation import validate

STEPS_BETWEEN_CHECKS = 8


class SegmentRunner:
    def __init__(self, job: Job) -> None:
        assignment, self.job = job.assignment, job
        self.assignment, self.run, self.end = assignment, assignment.segment.run, assignment.segment.end
        self.guard, self.store, self.pulse, self._shown = job.guard, job.store, job.pulse, 0
        setup = replace(self.run.settings.setup, model=job.model_settings())
        self.trainer = Trainer(setup, job.splits.train, self.run.seed, job.device)
        self.trainer.model.register_forward_hook(job.pulse.tick)  # embedding a set calls it, but no step does
        self.checkpoints = Checkpoints(job.store, job.report)
        self._accepted = dict(self.run.accepted.get(assignment.start, {}))

    def work(self, wait: bool) -> str | None:
        """Returns the checkpoint to start from if that cannot be read. `wait` lets it show up late."""
        assignment, trainer = self.assignment, self.trainer
        try:
            origin = self._provenance()
            if assignment.checkpoint and not (origin := self._restore(assignment.checkpoint, wait)):
                return assignment.checkpoint
            if assignment.partial:
                self._restore(assignment.partial, wait)
            while trainer.epoch < self.end:
                self._train_epoch()
                origin = self._provenance()
                if trainer.epoch < self.end:
                    self._save(object_name("checkpoints", self.run.keys[trainer.epoch], ROLLING))
            weights = self._keep(origin)
            score(self.job, trainer.network, weights, self._provenance(), trainer)
        finally:
            with self.pulse.storage():
                self.checkpoints.close()
        return None

    def _provenance(self) -> Provenance:
        return provenance(self.run, self.job.device, self.guard.plugins, self._accepted)

    def _restore(self, name: str, wait: bool) -> Any:
        """Returns the checkpoint's provenance, or None if it cannot be read."""
        with self.pulse.storage():
            state = self.checkpoints.read(name, wait)
        if state is None:
            return None
        self.trainer.load_state_dict(state)
        origin = Provenance(**state["provenance"]) if "provenance" in state else UNKNOWN
        self._accepted |= origin.accepted
        return origin

    def _train_epoch(self) -> None:
        trainer, epoch, pulse = self.trainer, self.trainer.epoch, self.pulse
        saved = time.monotonic()
        for _ in trainer.train_epoch():
            pulse.tick()
            pulse.between_steps, pulse.epochs = True, epoch + trainer.step / trainer.steps_per_epoch
            if trainer.step % STEPS_BETWEEN_CHECKS == 0 and from_leader(
                time.monotonic() - saved > 60 * self.run.settings.resources.checkpoint_minutes
            ):
                self._save(object_name("checkpoints", self.run.keys[epoch + 1], trainer.step, PARTIAL))
                saved = time.monotonic()
        pulse.between_steps = False
        if self.run.monitor:
            validate(trainer, self.run.monitor, self.job.splits.named("validation"))
        if is_leader():
            self.job.show([self._numbers(entry) for entry in trainer.history[self._shown :]])
            self._shown = trainer.epoch

    def _numbers(self, entry: dict[str, Any]) -> dict[str, float]:
        entry = with_validation_scores(entry, self.run.record.monitor)
        return {name: value for name, value in entry.items() if type(value) in (int, float)}

    def _save(self, name: str) -> None:
        self._write(name, self.trainer.state_dict(), self._provenance(), dict)

    def _write(
        self, name: str, state: dict[str, Any], origin: Provenance, also: Callable[[], dict[str, bytes]]
    ) -> None:
        summary = ""
        if self.trainer.epoch > self.assignment.start and not self.trainer.step:
            numbers = (f"{k} {v:.4g}" for k, v in self.trainer.history[-1].items() if isinstance(v, float))
            summary = f"epoch {self.trainer.epoch} of {self.run.epochs}: {', '.join(numbers)}"
            if scores := validation_summary(self._numbers(self.trainer.history[-1])):
                summary += f"; {scores}"
        with self.pulse.storage():
            self.guard.check()
            self.checkpoints.write(name, state | {"provenance": origin.model_dump()}, summary, also)

    def _keep(self, origin: Provenance) -> str:
        """Store the last state for good, as far as it is not yet. Returns the hash of its weights."""
        stored, key = self.assignment.weights, self.run.keys[self.end]
        if stored and stored.recorded:
            return stored.hash
        state = self.trainer.state_dict()
        weights = stored.hash if stored else weights_hash(state)
        name, checkpoint = (object_name(kind, key, weights) for kind in ("states", "checkpoints"))
        record = StateRecord(
            history=self.trainer.history, provenance=origin, witness=witness(self.trainer.network)
        )

        def write_record() -> dict[str, bytes]:
            self.store.delete(f"{checkpoint}.{DAMAGED}")
            return {name: self.store.write(name, record)}

        if self.end and not stored:
            self._write(checkpoint, state, origin, write_record)
        with self.pulse.storage():
            self.checkpoints.wait()
            if is_leader():
                self.guard.check()
                written = write_record() if stored or not self.end else {}
                self.job.report({**written}, [f"{checkpoint}.{DAMAGED}"], "")
        return weights
