"""What the machines offer, and what a run asks of them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.spec.schema import Resources

MOST_CPUS_PER_GPU = 8


@dataclass(frozen=True)
class Shape:
    """The workers of one run, and what each of them holds."""

    workers: int
    cpus: int
    gpus: float
    accelerator: str | None = None

    @property
    def device_type(self) -> str:
        return "cuda" if self.gpus else "cpu"

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} {self.accelerator or 'GPU'}" if self.gpus or self.accelerator else ""
        return (
            f"{self.workers} worker{'s' * (self.workers > 1)} with {self.cpus} "
            f"CPU{gpus}{' each' * (self.workers > 1)}"
        )


@dataclass(frozen=True)
class Machine:
    cpus: float
    gpus: float
    accelerators: frozenset[str] = frozenset()

    def suits(self, shape: Shape) -> bool:
        return (
            self.cpus >= shape.cpus
            and self.gpus >= shape.gpus
            and shape.accelerator in {None, *self.accelerators}
        )


@dataclass(frozen=True)
class Capacity:
    machines: tuple[Machine, ...]

    @classmethod
    def local(cls) -> "Capacity":
        import torch

        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        with suppress(OSError, ValueError):  # a container's quota, if there is one
            quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
            cpus = min(cpus, max(1, quota // period))
        return cls((Machine(cpus, torch.cuda.device_count()),))

    def shape(self, resources: Resources) -> Shape:
        """The resources with their defaults filled in."""
        cpus_per_gpu = [machine.cpus / machine.gpus for machine in self.machines if machine.gpus]
        gpus = float(bool(cpus_per_gpu)) if resources.gpus is None else resources.gpus
        share = int(min(min(cpus_per_gpu, default=1) * gpus, MOST_CPUS_PER_GPU))
        return Shape(resources.workers, resources.cpus or max(1, share), gpus, resources.accelerator)

    def room(self, shape: Shape, beside: Iterable[Shape] = ()) -> int:
        """How many runs of this shape fit at once, beside those given."""
        free = list(self.machines)

        def share(gpus: float) -> float:
            return gpus and 1 / int(1 / gpus)  # what is left of one GPU cannot be joined with another's

        def place(wanted: Shape) -> bool:
            for _ in range(wanted.workers):
                index = next((index for index, machine in enumerate(free) if machine.suits(wanted)), None)
                if index is None:
                    return False
                old = free[index]
                free[index] = Machine(
                    old.cpus - wanted.cpus, round(old.gpus - share(wanted.gpus), 9), old.accelerators
                )
            return True

        for other in beside:
            place(other)
        count = 0
        while place(shape):
            count += 1
        return count

    def shortfall(self, shape: Shape) -> str | None:
        """Why a run of this shape could never start, if so."""
        return None if self.room(shape) else f"resources ask for {shape}, but there {self}"

    def __str__(self) -> str:
        cpus, gpus = (sum(getattr(machine, kind) for machine in self.machines) for kind in ("cpus", "gpus"))
        kinds = sorted({kind for machine in self.machines for kind in machine.accelerators})
        named = f" ({', '.join(kinds)})" if kinds else ""
        count = len(self.machines)
        return f"are {cpus:g} CPUs and {gpus:g} GPUs{named} on {count} machine{'s' * (count != 1)}"
