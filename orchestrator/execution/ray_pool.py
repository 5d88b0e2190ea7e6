"""Ray Train worker groups that stay warm, and are fed one segment after another.

This says how many are wanted. Ray places them, waits or autoscales where there is no room, and notices
when one is lost.
"""

import itertools
import pickle
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from fairtrain.errors import InputError
from orchestrator.errors import ExecutionError
from orchestrator.execution.cluster import Cluster, Connected
from orchestrator.messages import Fatal, Lost, Ready, TrialReport, TrialStep
from orchestrator.plan.capacity import Capacity, Scaling
from orchestrator.plan.segments import Assignment
from orchestrator.store.records import SearchRecord
from orchestrator.worker.config import GroupConfig, StudyConfig

MAX_FAILED_STARTS = 3
MAX_PENDING_GROUPS = 16  # each has a Ray Train controller, which is a process beside the driver
SECONDS_TO_END = 10


class RayPool:
    def __init__(self, cluster: Cluster, name: str, study: StudyConfig | None, capacity: Capacity, log: Path):
        """`capacity` is what there is known to be. Without a study, this only asks Ray what there is."""
        self.cluster, self.capacity, self._name, self._log = cluster, capacity, name, log
        self.workers: dict[str, Scaling] = {}
        self.dashboard: str | None = None
        self._groups: list[tuple[str, ...]] = []
        self._started: set[str] = set()
        self._numbers = itertools.count(1)
        self._failed_starts = 0
        # A group costs several helper processes, so one machine's CPU workers share one, until it is lost.
        self._share_groups = cluster.address is None
        self._driver, theirs = Pipe()
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("w") as output, theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "orchestrator.execution.driver", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                env=cluster.environment,
                start_new_session=True,
            )
        self._driver.send(cluster)
        self._call("connect", name, study)

    def close(self) -> None:
        for group in list(self._groups):
            self._retire(group)
        self._driver.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(SECONDS_TO_END)
        self._process.kill()
        self.cluster.clean_up()

    def scale(self, demand: Mapping[Scaling, int], idle: set[str]) -> list[str]:
        started = Counter(self.workers[worker] for worker in self._started)
        retired: list[str] = []
        for group in [group for group in self._groups if idle.issuperset(group)]:
            if started[scaling := self.workers[group[0]]] - len(group) >= demand.get(scaling, 0):
                started[scaling] -= len(group)
                self._retire(group)
                retired += group
        present = Counter(self.workers.values())
        for scaling, wanted in demand.items() if self.capacity.machines else ():
            room = self.capacity.room(scaling)
            if self.cluster.address:  # groups that wait are what makes an autoscaler add nodes
                room += min(max(1, room // 2), MAX_PENDING_GROUPS)
            count, resolved = min(wanted, room) - present[scaling], self.capacity.resolve(scaling)
            shared = self._share_groups and scaling.workers == 1 and not resolved.gpus and count > 0
            for size in [count] if shared else [1] * count:
                self._start(scaling, resolved, size)
        return retired

    def shortfall(self, scaling: Scaling) -> str | None:
        return self.capacity.shortfall(scaling) if self.capacity.machines else None

    def assign(self, worker: str, assignment: Assignment, is_new: bool) -> None:
        # On a cluster, even a checkpoint that the driver has listed may not show on every node yet.
        job = pickle.dumps((assignment, is_new or bool(self.cluster.address)))
        self._call("train", worker, job, f"{self._name} / {assignment.title}")

    def kill(self, worker: str) -> None:
        self._call("kill", worker)

    def search(self, searches: Sequence[SearchRecord]) -> None:
        self._call("search", searches)

    def answer(self, trial: TrialStep, report: TrialReport) -> None:
        self._call("send", trial.name, report)

    def wait(self, seconds: float, handle: Callable[[Any], None]) -> None:
        while self._driver.poll(seconds):
            seconds = 0
            try:
                event = self._driver.recv()
            except (EOFError, OSError):
                raise ExecutionError(f"Ray's driver has ended. Its output is in {self._log}.") from None
            match event:
                case Fatal(reason, bad_input):
                    raise (InputError if bad_input else ExecutionError)(reason)
                case Connected(_, machines):
                    self.dashboard, self.capacity = (
                        event.dashboard,
                        Capacity(machines, self.capacity.without_gpus),
                    )
                case Ready(worker):
                    self._started.add(worker)
                    self._failed_starts = 0
                case Lost(workers, reason) if workers in self._groups:
                    self._failed_starts += self._started.isdisjoint(workers)
                    if self._failed_starts >= MAX_FAILED_STARTS:
                        raise ExecutionError(f"Ray Train cannot start its workers: {reason}")
                    self._share_groups = False  # so that the run at fault is known, and takes no other along
                    self._retire(workers)
            handle(event)

    def _start(self, scaling: Scaling, resolved: Scaling, size: int) -> None:
        name = f"group {next(self._numbers)}"
        workers = tuple(f"{name} worker {index}" for index in range(size))
        meeting = None if self.cluster.address else f"{self.cluster.scratch}/{name}"
        resources = resolved.cpus or 1, resolved.gpus or 0, resolved.accelerator
        self._call("start_group", GroupConfig(name, workers, size * scaling.workers, *resources, meeting))
        self._groups.append(workers)
        self.workers |= dict.fromkeys(workers, scaling)

    def _retire(self, group: tuple[str, ...]) -> None:
        self._groups.remove(group)
        self._started.difference_update(group)
        for worker in group:
            del self.workers[worker]
            self._call("send", worker, None)

    def _call(self, *command: Any) -> None:
        with suppress(OSError):  # `wait` reports a driver that has ended
            self._driver.send(command)
