"""The training loop. Every draw derives from the seed and the position, so no random state is saved."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairtrain import distributed
from fairtrain.data.faceset import FaceSet
from fairtrain.data.loading import batches
from fairtrain.errors import InputError
from fairtrain.methods.base import Method, Run, Step
from fairtrain.methods.bias import measure_bias
from fairtrain.models.build import build_model
from fairtrain.randomness import initialising, seed_torch, stream
from fairtrain.registry import LOSSES, METHODS, MODELS
from fairtrain.training.attributes import Attributes, restore_attributes
from fairtrain.training.gradients import GradientAverage
from fairtrain.training.log import SAMPLED, EpochLog
from fairtrain.training.optimiser import Optimiser
from fairtrain.training.schedule import check, method_influence
from fairtrain.training.settings import Setup
from fairtrain.training.state import plain, snapshot

CHECK_EVERY = 50  # steps between looks at the loss, each of which waits for the device
BIAS_SAMPLES = 4  # measurements of |ε| in an epoch


class Trainer:
    """Trains one run. If torch.distributed is initialised, all workers must make the same calls."""

    def __init__(self, setup: Setup, faces: FaceSet, seed: int, device: torch.device | str) -> None:
        check(setup, faces, distributed.workers())
        self.setup, self.faces, self.seed = setup, faces, seed
        self.device = torch.empty(0, device=device).device  # "cuda" gains its index
        self.epoch = self.step = 0
        self.steps_per_epoch = len(faces) // setup.train.batch_size
        self.history: list[dict[str, Any]] = []
        self._acting = [influence is not None for influence in method_influence(setup)]
        self.epochs = len(self._acting)
        """The length of the run, with any extra epochs and second stage."""
        self._precision = getattr(torch, setup.train.effective_precision(self.device.type))
        self._sampled_steps = range(0, self.steps_per_epoch, -(-self.steps_per_epoch // BIAS_SAMPLES))
        self._log = EpochLog(0, self.steps_per_epoch, self.device)

        with initialising(stream(seed, "model")):
            self.model = build_model(setup.model)
        shape = self.model.embedding_size, len(faces.identities)
        with initialising(stream(seed, "loss")):
            self.loss = LOSSES[setup.loss.name](setup.loss, *shape)
        with initialising(stream(seed, "method")):
            self.method = METHODS[setup.method.name](setup.method, *shape)
        self._trained = nn.ModuleDict({"model": self.model, "loss": self.loss, "method": self.method})
        self._trained.to(self.device)
        for weights in self.model.parameters():
            if weights.dim() == 4:
                weights.data = weights.data.to(memory_format=torch.channels_last)
        self._encode = torch.compile(self.model.encode) if setup.train.compile else self.model.encode
        self._optimiser = Optimiser(setup.train, self._trained, self.model, self.device)
        self._average = GradientAverage([self.method, self.loss, self.model])
        self._attributes = {name: Attributes(part) for name, part in self._trained.items()}
        self._epoch_start: dict[str, Any] | None = None
        if self.device.type == "cuda":
            torch.backends.cudnn.benchmark = True

    @property
    def network(self) -> nn.Module:
        """The module to evaluate or export."""
        return self.method.network(self.model) if self._method_has_acted else self.model

    @property
    def _method_has_acted(self) -> bool:
        return any(self._acting[: self.epoch + (self.step > 0)])

    def train_epoch(self) -> Iterator[None]:
        """Train the rest of the current epoch, yielding after each step. The state can be saved then."""
        if self.epoch >= self.epochs:
            raise InputError(
                f"The run has finished its {self.epoch} epochs. Raise train.extra_epochs to go on."
            )
        started = time.perf_counter()
        if self.epoch == self.setup.train.total_epochs:
            entry = {"epoch": self.epoch, "epsilon": [], **self._between_epochs(self.method.second_stage)}
            self._end_epoch(entry | {"seconds": time.perf_counter() - started})
            return

        if self.step == 0:
            self._log.notes["lr"] = self._lr()
            if self._acting[self.epoch]:
                if (
                    self.method.repeats_begin_epoch
                    and type(self.method).begin_epoch is not Method.begin_epoch
                ):
                    self._epoch_start = {
                        "tensors": snapshot(self._trained.state_dict()),
                        "attributes": self._changed_attributes(),
                    }
                self._log.notes |= self._between_epochs(self.method.begin_epoch)
        for images, labels in self._remaining_batches():
            self.train_step(images, labels)
            if self.step % CHECK_EVERY == 0:
                self._log.check()
            self._log.seconds += time.perf_counter() - started
            yield
            started = time.perf_counter()
        self._check_finite()
        self._average_statistics()
        self._end_epoch(self._log.summary(self._sampled_steps))

    def _between_epochs(self, work: Callable[[Run], dict[str, Any] | None]) -> dict[str, Any]:
        """Call one of the method's hooks. Returns what it has for the history."""
        seed_torch(stream(self.seed, "between epochs", self.epoch), self.device)
        run = Run(self.setup, self.faces, self.model, self.seed, self.epoch, self.device)
        return dict(plain(work(run) or {}))

    def train_step(self, images: Tensor, labels: Tensor) -> Tensor:
        """One update on this worker's share of a batch. Returns the loss, and never waits for the device."""
        if not self.model.training:
            self._trained.train()
        position = self.epoch, self.step, distributed.rank()
        step = Step(self.model, self.loss, self._encode, images, labels, self.seed, position)
        seed_torch(step.random("dropout"), self.device)
        acting = self._acting[self.epoch]
        with self._autocast():
            loss = self.method.objective(step) if acting else step.classify().values.mean()
        self._average.expect([self.method, self.loss, self.model] if acting else [self.loss, self.model])
        self._optimiser.backward(loss)
        self._average.finish()
        if self.step in self._sampled_steps:
            with self._autocast():
                step.logged[SAMPLED] = measure_bias(step)
        self._optimiser.update(self._lr())
        for name, value in {**step.logged, "loss": loss}.items():
            self._log.add(self.step, name, value)
        self.step += 1
        return loss.detach()

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self._precision, enabled=self._precision != torch.float32)

    def _lr(self) -> float:
        return self.setup.train.lr_at(self.epoch * self.steps_per_epoch + self.step, self.steps_per_epoch)

    def _remaining_batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        """This worker's share of the global batches, which do not depend on the number of workers."""
        used = self.steps_per_epoch * self.setup.train.batch_size
        order = stream(self.seed, "order", self.epoch).permutation(len(self.faces))[:used]
        flips = stream(self.seed, "flips", self.epoch).random(used) < self.setup.train.flip
        shape = self.steps_per_epoch, distributed.workers(), -1
        mine = np.s_[self.step :, distributed.rank()]
        order, flips = order.reshape(shape)[mine], flips.reshape(shape)[mine]
        labels = torch.from_numpy(self.faces.labels[order]).to(self.device)
        images = batches(self.faces, list(order), self.model.input_size, self.device, list(flips))
        return zip(images, labels, strict=True)

    def _average_statistics(self) -> None:
        """Give all workers one network to evaluate. Training never reads BatchNorm's running statistics."""
        if distributed.workers() > 1:
            for buffer in self.model.buffers():
                if buffer.is_floating_point():
                    buffer.copy_(distributed.total(buffer) / distributed.workers())

    def _end_epoch(self, entry: dict[str, Any]) -> None:
        self.history.append(entry)
        self.epoch, self.step, self._epoch_start = self.epoch + 1, 0, None
        self._log = EpochLog(self.epoch, self.steps_per_epoch, self.device)

    def _check_finite(self) -> None:
        self._log.check()
        # The latest update can spoil the weights before any loss shows it.
        sums = [weights.detach().sum() for weights in (*self._trained.parameters(), *self.model.buffers())]
        if not distributed.total(torch.stack(sums)).isfinite().all():
            raise self._log.diverged("The weights are", self.step)

    def _own_buffers(self) -> dict[str, Tensor]:
        """Running statistics, which differ between workers."""
        return dict([*self.model.named_buffers("model"), *self.loss.named_buffers("loss")])

    def _changed_attributes(self) -> dict[str, Any]:
        return {name: attributes.state_dict() for name, attributes in self._attributes.items()}

    def _restore_attributes(self, state: dict[str, Any]) -> None:
        for name, attributes in state.items():
            restore_attributes(self._trained[name], attributes, self.device)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the whole state, on the CPU. Raises DivergedError rather than return a spoilt one."""
        self._check_finite()
        own = {
            "buffers": self._own_buffers(),
            "log": self._log.state_dict(),
            "attributes": self._changed_attributes(),
        }
        shared = {
            "epoch": self.epoch,
            "step": self.step,
            "identities": len(self.faces.identities),
            "history": self.history,
            "model": self.model.state_dict(),
            "loss": self.loss.state_dict(),
            # Until it acts, a method leaves no trace, so that runs of any method can share the state.
            "method": self.method.state_dict() if self._method_has_acted else None,
            "optimiser": self._optimiser.state_dict(),
            "epoch_start": self._epoch_start,
        }
        return snapshot(shared) | {"workers": distributed.collect(snapshot(own))}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for what, saved, present in (
            ("identities", state["identities"], len(self.faces.identities)),
            ("workers", len(state["workers"]), distributed.workers()),
        ):
            if saved != present:
                raise InputError(f"The state was saved with {saved} {what}, but this run has {present}.")
        self.epoch, self.step, self.history = state["epoch"], state["step"], snapshot(state["history"])
        own = state["workers"][distributed.rank()]
        if start := state.get("epoch_start"):
            # What `begin_epoch` has prepared may be any object, so it is made again from the same weights.
            self._trained.load_state_dict(start["tensors"])
            self._restore_attributes(start["attributes"])
            self._between_epochs(self.method.begin_epoch)
        self._epoch_start = start
        self._restore_attributes(own.get("attributes", {}))
        self.model.load_state_dict(state["model"])
        self.loss.load_state_dict(state["loss"])
        for name, buffer in self._own_buffers().items():
            buffer.copy_(own["buffers"][name])
        if state["method"] is not None:
            self.method.load_state_dict(state["method"])
        self._optimiser.load_state_dict(state["optimiser"], "method" if state["method"] is None else None)
        self._log = EpochLog(self.epoch, self.steps_per_epoch, self.device)
        self._log.load_state_dict(own["log"])


def restore_network(setup: Setup, state: dict[str, Any]) -> nn.Module:
    """The network of a saved state, on the CPU and in evaluation mode. It needs no data."""
    model = MODELS[setup.model.name](setup.model)
    model.load_state_dict(state["model"])
    attributes, cpu = state["workers"][0].get("attributes", {}), torch.device("cpu")
    restore_attributes(model, attributes.get("model", {}), cpu)
    if state["method"] is None:
        return model.eval()
    method = METHODS[setup.method.name](setup.method, model.embedding_size, state["identities"])
    method.load_state_dict(state["method"])
    restore_attributes(method, attributes.get("method", {}), cpu)
    return method.network(model).eval()
