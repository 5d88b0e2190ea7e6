"""What a run asks for, and what the machines offer. Keys and plans depend on neither."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fairtrain.errors import InputError

MOST_CPUS_PER_GPU = 8


class Scaling(NamedTuple):
    """The processes of one run, and what each of them holds. None leaves a choice to the machines."""

    workers: int = 1
    cpus: int | None = None
    gpus: float | None = None
    accelerator: str | None = None

    def __str__(self) -> str:
        gpus = f" and {self.gpus or 0:g} {self.accelerator or 'GPU'}" if self.gpus or self.accelerator else ""
        several = self.workers > 1
        return f"{self.workers} worker{'s' * several} with {self.cpus or 1} CPU{gpus}{' each' * several}"


class Machine(NamedTuple):
    cpus: float
    gpus: float
    accelerators: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Capacity:
    machines: tuple[Machine, ...]
    without_gpus: bool = False
    """Whether the user has asked for CPUs, whatever the study says."""

    def resolve(self, scaling: Scaling) -> Scaling:
        """The request with its defaults filled in."""
        if self.without_gpus:
            scaling = scaling._replace(gpus=0, accelerator=None)
        cpus_per_gpu = [machine.cpus / machine.gpus for machine in self.machines if machine.gpus]
        gpus = float(bool(cpus_per_gpu or scaling.accelerator)) if scaling.gpus is None else scaling.gpus
        share = int(min(min(cpus_per_gpu, default=1) * gpus, MOST_CPUS_PER_GPU))
        return scaling._replace(cpus=scaling.cpus or max(1, share), gpus=gpus)

    def room(self, scaling: Scaling) -> int:
        """How many such runs would fit at once on idle machines. Ray does the placing."""
        workers, cpus, gpus, accelerator = self.resolve(scaling)
        fitting = (
            min(machine.cpus // (cpus or 1), machine.gpus * int(1 / gpus) if gpus else machine.cpus)
            for machine in self.machines
            if accelerator in {None, *machine.accelerators}
        )
        return int(sum(fitting)) // workers

    def shortfall(self, scaling: Scaling) -> str | None:
        """Why such a run cannot start on these machines, if so."""
        if self.room(scaling):
            return None
        cpus, gpus = (sum(getattr(machine, kind) for machine in self.machines) for kind in ("cpus", "gpus"))
        kinds = sorted({kind for machine in self.machines for kind in machine.accelerators})
        named, count = f" ({', '.join(kinds)})" if kinds else "", len(self.machines)
        return (
            f"resources ask for {self.resolve(scaling)}, but there are {cpus:g} CPUs and {gpus:g} GPUs"
            f"{named} on {count} machine{'s' * (count != 1)}"
        )


def chosen_gpus(choice: str | None) -> list[int]:
    """The numbers of this machine's GPUs that `--gpus` asks for. They count among those visible now."""
    import torch

    count = torch.cuda.device_count()
    if choice is None:
        return list(range(count))
    numbers = [] if choice == "none" else [part.strip() for part in choice.split(",")]
    if len(set(numbers)) < len(numbers) or not all(
        part.isdecimal() and int(part) < count for part in numbers
    ):
        raise InputError(
            f"--gpus {choice}: this machine has {count} GPUs. Give distinct numbers from 0, such as 0,2, "
            "or none."
        )
    return list(map(int, numbers))


def local_capacity(gpus: str | None = None) -> Capacity:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container's quota, if there is one
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cpus = min(cpus, max(1, quota // period))
    return Capacity((Machine(cpus, len(chosen_gpus(gpus))),), gpus == "none")
