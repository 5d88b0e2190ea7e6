"""The training loop. Every draw derives from the seed and the position, so no random state is saved."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from fairtrain import distributed
from fairtrain.data.faceset import FaceSet
from fairtrain.errors import InputError
from fairtrain.methods.base import Batch, Groups, Method, Run, Step
from fairtrain.methods.bias import measure_bias
from fairtrain.models.base import to_channels_last
from fairtrain.models.build import build_blank, build_model
from fairtrain.models.staged import StagedModel
from fairtrain.randomness import initialising, seed_torch, stream
from fairtrain.registry import LOSSES, METHODS
from fairtrain.training.attributes import Attributes, restore_attributes
from fairtrain.training.batches import epoch_batches
from fairtrain.training.gradients import GradientAverage
from fairtrain.training.log import SAMPLED, EpochLog
from fairtrain.training.optimiser import Optimiser
from fairtrain.training.schedule import check, method_influence, uses_attributes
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
        self.steps_per_epoch = setup.train.steps_per_epoch(len(faces))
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
        if self.loss.trains_norms:
            self.model.free_norms()
        with initialising(stream(seed, "method")):
            self.method = METHODS[setup.method.name](setup.method, *shape)
        self._trained = nn.ModuleDict({"model": self.model, "loss": self.loss, "method": self.method})
        self._trained.to(self.device)
        to_channels_last(self.model)
        self._encode = torch.compile(self.model.encode) if setup.train.compile else self.model.encode
        self._optimiser = Optimiser(setup.train, self._trained, self.steps_per_epoch, self.device)
        self._groups = Groups(faces if uses_attributes(setup) else None, self.device)
        self._best: dict[str, Any] | None = None
        self._average = GradientAverage([self.method, self.loss, self.model])
        self._attributes = {name: Attributes(part) for name, part in self._trained.items()}
        self._epoch_start: dict[str, Any] | None = None
        if self.device.type == "cuda":
            torch.backends.cudnn.benchmark = True

    @property
    def network(self) -> nn.Module:
        """The module to evaluate or export: that of the best epoch if one is kept, or else the latest."""
        if self._best is None or self._best["epoch"] == self.epoch:
            return self.latest_network
        return restore_network(self.setup, self._best).to(self.device)

    @property
    def latest_network(self) -> nn.Module:
        return self.method.network(self.model) if self._method_has_acted else self.model

    @property
    def reported_epoch(self) -> int:
        """How many epochs `network` has trained for."""
        return self.epoch if self._best is None else int(self._best["epoch"])

    @property
    def has_best(self) -> bool:
        return self._best is not None

    def rate_epoch(self, merit: float) -> None:
        """With `report_epoch: best`, keep the epoch just ended, unless an earlier one had more merit."""
        if self.setup.train.report_epoch == "best" and (self._best is None or merit >= self._best["merit"]):
            own = {"attributes": self._changed_attributes()}
            self._best = snapshot(self._network_state() | {"merit": merit, "workers": [own]})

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
        if self._acting[self.epoch] and not self._method_has_acted:
            if self._best and self.epoch == self.setup.train.total_epochs:
                self.model.load_state_dict(self._best["model"])
            self._best = None  # an epoch before the method acts would pass the baseline off as the method
        if self.epoch == self.setup.train.total_epochs:
            entry = {"epoch": self.epoch, "epsilon": [], **self._between_epochs(self.method.second_stage)}
            self._end_epoch(entry | {"seconds": time.perf_counter() - started})
            return

        if self.step == 0:
            self._log.notes["lr"] = self._optimiser.lr_at(self._steps_done)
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
        position = self.seed, self.epoch, self.step
        for parts in epoch_batches(self.faces, self.setup.train, self.model, self.device, *position):
            self.train_step(*parts)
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

    def train_step(self, *parts: Batch) -> Tensor:
        """One update on this worker's share of a batch. Returns the loss, and never waits for the device."""
        if not self.model.training:
            self._trained.train()
        acting, logged = self._acting[self.epoch], []
        for number, part in enumerate(parts):
            position = self.epoch, self.step, distributed.rank() * len(parts) + number
            step = Step(self.model, self.loss, self._encode, part, self._groups, self.seed, position)
            seed_torch(step.random("dropout"), self.device)
            with self._autocast(), self.loss.one_batch() as regularisers:
                loss = self.method.objective(step) if acting else step.classify().values.mean()
            if regularisers and regularisers[0] is not None:
                loss = loss + regularisers[0]
            if part is parts[-1]:
                self._average.expect([*[self.method] * acting, self.loss, self.model])
            self._optimiser.backward(loss / len(parts) if len(parts) > 1 else loss)
            logged.append({name: value.detach() for name, value in (step.logged | {"loss": loss}).items()})
        self._average.finish()
        means = {name: torch.stack([each[name] for each in logged]).float().mean() for name in logged[0]}
        if self.step in self._sampled_steps:
            with self._autocast():
                means[SAMPLED] = measure_bias(step)
        self._optimiser.update(self._steps_done)
        for name, value in means.items():
            self._log.add(self.step, name, value)
        self.step += 1
        return means["loss"]

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self._precision, enabled=self._precision != torch.float32)

    @property
    def _steps_done(self) -> int:
        return self.epoch * self.steps_per_epoch + self.step

    def _average_statistics(self) -> None:
        """Give all workers one network to evaluate. Training never reads BatchNorm's running statistics."""
        if distributed.workers() > 1:
            frozen = set(self.model.frozen_modules() if isinstance(self.model, StagedModel) else ())
            for buffer in (
                each for part in self.model.modules() if part not in frozen for each in part.buffers(False)
            ):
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
        if self._optimiser.overflows_unscaled:
            raise self._log.diverged("The gradients are", self.step)

    def _network_state(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "identities": len(self.faces.identities),
            "model": self.model.state_dict(),
            # Until it acts, a method leaves no trace, so that runs of any method can share the state.
            "method": self.method.state_dict() if self._method_has_acted else None,
        }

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
        shared = self._network_state() | {
            "step": self.step,
            "history": self.history,
            "loss": self.loss.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "epoch_start": self._epoch_start,
            "best": self._best,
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
        self._epoch_start, self._best = start, state.get("best")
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
    state = state.get("best") or state
    model = build_blank(setup.model)
    model.load_state_dict(state["model"])
    attributes, cpu = state["workers"][0].get("attributes", {}), torch.device("cpu")
    restore_attributes(model, attributes.get("model", {}), cpu)
    if state["method"] is None:
        return model.eval()
    method = METHODS[setup.method.name](setup.method, model.embedding_size, state["identities"])
    method.load_state_dict(state["method"])
    restore_attributes(method, attributes.get("method", {}), cpu)
    return method.network(model).eval()
