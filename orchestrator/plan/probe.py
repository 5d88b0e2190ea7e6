"""Timing a little of a run on this machine."""

import io
import itertools
import time
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import psutil
import torch

from fairtrain.data import loading
from fairtrain.data.faceset import FaceSet
from fairtrain.data.splits import Splits
from fairtrain.embedding import embed
from fairtrain.errors import DivergedError
from fairtrain.evaluation.protocols import evaluate
from fairtrain.models.finished import Embeddings, open_finished
from fairtrain.training.schedule import method_influence
from fairtrain.training.trainer import Trainer
from orchestrator.plan.runs import RunPlan
from orchestrator.plan.scorings import Scoring

STEPS = 8
FINISHED_SAMPLE = 32
SAMPLE_SECONDS = 5  # work that grows with the data is timed on as many images as train in this time


@dataclass(frozen=True)
class Timing:
    epochs: list[float]
    """Seconds for each epoch."""
    checkpoint_bytes: int
    memory_bytes: int


class Probe:
    """One worker's share of a run. Communication between workers is not timed."""

    def __init__(self, run: RunPlan, splits: Splits, device: torch.device, threads: int) -> None:
        self.splits, self.workers = splits, run.scaling.workers
        self.device = device
        torch.set_num_threads(threads)
        train = run.settings.train
        self.setup = replace(
            run.settings.setup,
            train=train.model_copy(update={"batch_size": train.batch_size // self.workers}),
        )
        self.trainer = Trainer(self.setup, splits.train, 0, self.device)
        self._steps(self.trainer, 0)  # the first steps allocate, and pick kernels
        self.step_seconds = self._steps(self.trainer, 0)[1]
        self.sample_size = max(4, int(SAMPLE_SECONDS / self.step_seconds)) * self.setup.train.batch_size

    def training(self) -> Timing:
        faces = self.splits.train
        started, saved = time.perf_counter(), io.BytesIO()
        torch.save(self.trainer.state_dict(), saved)
        steps = self.trainer.steps_per_epoch // self.workers
        plain = steps * self.step_seconds + time.perf_counter() - started
        whole = len(faces) <= self.sample_size
        sample = faces if whole else _first_people(faces, self.sample_size)
        trainer = Trainer(self.setup, sample, 0, self.device)
        sample_step = self.step_seconds if whole else self._steps(trainer, 0)[1]
        epochs = []
        for epoch, influence in enumerate(method_influence(self.setup)):
            # A second stage does not shrink with the data, so on a large set it is priced as an epoch.
            if influence is None or (epoch == self.setup.train.total_epochs and not whole):
                epochs.append(plain)
                continue
            start, step = self._steps(trainer, epoch)
            scale = len(faces) / len(sample) / self.workers
            epochs.append(plain + start * scale + steps * (step - sample_step))
        on_gpu = self.device.type == "cuda"
        memory = torch.cuda.max_memory_reserved() if on_gpu else _peak_resident_bytes()
        return Timing(epochs, saved.tell(), memory)

    def scoring(self, scoring: Scoring) -> float:
        faces = self.splits.named(scoring.set)
        if scoring.set == "train":
            return 0
        if len(faces) > 3 * self.sample_size:  # embedding dominates, at about a third of a training step
            return len(faces) / self.setup.train.batch_size * self.step_seconds / 3 / self.workers
        seconds = []
        for _ in range(2):  # the first also reads the images, which a warm worker has done
            started = time.perf_counter()
            evaluate(self.trainer.network, faces, [scoring.evaluation], self.device, self.splits.validation)
            seconds.append(time.perf_counter() - started)
        return min(seconds)

    def _steps(self, trainer: Trainer, epoch: int) -> tuple[float, float]:
        """The seconds that an epoch takes to begin, and then for each step."""
        trainer.epoch, trainer.step = epoch, 0
        # Batches that were read ahead while the first step ran say nothing about the steady rate.
        ahead = loading.default_threads(self.device)
        skipped, steps = ahead, max(STEPS, 2 * ahead)  # whole rounds, since batches arrive in bursts
        times = [time.perf_counter()]
        try:
            for _ in itertools.islice(trainer.train_epoch(), 1 + skipped + steps):
                if self.device.type == "cuda":
                    torch.cuda.synchronize()
                times.append(time.perf_counter())
        except DivergedError:
            pass  # the run itself will say so
        spans = np.diff(times if len(times) > 1 else [*times, time.perf_counter()]).tolist()
        step = fmean(spans[1 + skipped :] or spans) if len(times) > 1 else 0.0
        return max(0.0, spans[0] - step), step


def time_finished(run: RunPlan, splits: Splits, device: torch.device, threads: int) -> float:
    """The seconds that a finished model takes to embed its sets, which is most of its cost."""
    torch.set_num_threads(threads)
    network = open_finished(run.settings.model, splits, run.data).to(device)
    if isinstance(network, Embeddings):
        return 0
    sets = [splits.named(name) for name in run.data]
    sample = sets[0].subset(np.arange(min(len(sets[0]), FINISHED_SAMPLE)))
    for _ in range(2):  # the first allocates, and picks kernels
        started = time.perf_counter()
        embed(network, sample, device, mirror=any(each.evaluation.mirrored for each in run.scorings))
    return (time.perf_counter() - started) / len(sample) * sum(map(len, sets))


def _first_people(faces: FaceSet, images: int) -> FaceSet:
    """Whole identities from all over the set, with about that many images."""
    order = np.random.default_rng(0).permutation(len(faces.identities))
    enough = np.searchsorted(np.cumsum(np.bincount(faces.labels)[order]), images) + 1
    return faces.subset(np.flatnonzero(np.isin(faces.labels, order[: max(8, int(enough))])))


def _peak_resident_bytes() -> int:
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)
