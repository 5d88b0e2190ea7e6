"""Ray Train worker groups that stay warm, and are fed one segment after another."""

import itertools
import pickle
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.train import RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from orchestrator.errors import ExecutionError
from orchestrator.execution.backend import SharedDevices
from orchestrator.execution.board import Board, beside_driver, show_run
from orchestrator.execution.cluster import Cluster
from orchestrator.execution.lanes import Inbox
from orchestrator.execution.messages import ENGINE, Crashed, Finished, Job, Lost, Ready, Retire, Stop
from orchestrator.execution.segment import Assignment
from orchestrator.execution.worker import Orders, serve
from orchestrator.plan.capacity import Shape
from orchestrator.spec.study import Study

MOST_FAILED_STARTS = 3
SECONDS_BETWEEN_COUNTS = 5
SECONDS_TO_RETIRE = 3


@dataclass
class _Group:
    lanes: tuple[str, ...]
    started: bool = False


class WorkerGroups:
    def __init__(self, cluster: Cluster, study: Study, inbox: Inbox, storage: str) -> None:
        self.cluster, self.study, self.inbox, self.storage = cluster, study, inbox, storage
        self.shapes: dict[str, Shape] = {}
        self.board_name = f"{study.name} mailboxes"
        self.board: Any = (
            ray.remote(Board)
            .options(
                **beside_driver(), name=self.board_name, max_concurrency=100_000, enable_task_events=False
            )
            .remote()
        )
        self._show_run = ray.remote(**beside_driver(), max_retries=0)(show_run)
        self._plugins = pickle.dumps(study.plugins)
        self._groups: list[_Group] = []
        self._threads: list[threading.Thread] = []
        self._numbers = itertools.count()
        self._jobs: dict[str, int] = {}
        self._outbox: list[tuple[str, Any]] = []
        self._failed_starts = 0
        self._capacity, self._counted = cluster.capacity(), time.monotonic()
        # A group costs several helper processes, so one machine's CPU lanes share a group, until one is lost.
        self._bundles = cluster.embedded
        start_thread(self._collect_mail, inbox)

    def balance(self, waiting: Mapping[Shape, int], expected: Mapping[Shape, int], idle: set[str]) -> None:
        if time.monotonic() - self._counted > SECONDS_BETWEEN_COUNTS:
            self._capacity, self._counted = self.cluster.capacity(), time.monotonic()
        for shape in waiting:
            if problem := self._capacity.shortfall(shape):
                raise ExecutionError(f"The cluster is too small for what is left: {problem}.")
        served = {self.shapes[lane] for group in self._groups if group.started for lane in group.lanes}
        # Runs that wait for their first lane come before other shapes' trials that are not yet proposed.
        unserved = waiting.keys() - served
        wanted = Counter(waiting) + Counter(
            {shape: count for shape, count in expected.items() if not unserved - {shape}}
        )
        for group in list(self._groups):
            if self.shapes[group.lanes[0]] not in wanted and idle.issuperset(group.lanes):
                self._retire(group)
        free = Counter(shape for lane, shape in self.shapes.items() if lane not in self._jobs)
        for shape, count in wanted.items():
            if (count := count - free[shape]) > 0:
                count = min(count, self._capacity.room(shape, self.shapes.values()))
                bundled = self._bundles and shape.workers == 1 and not shape.gpus and count
                for lanes in [count] if bundled else [1] * count:
                    self._start(shape, lanes)

    def begin(self, lane: str, assignment: Assignment, title: str) -> None:
        number = self._jobs[lane] = next(self._numbers)
        self.send(lane, Job(number, self._plugins, pickle.dumps(assignment)))
        self._show_run.options(name=title).remote(self.board, f"log {number}")

    def log(self, lane: str, line: str) -> None:
        self.send(f"log {self._jobs[lane]}", line)

    def stop(self, lane: str) -> None:
        self.send(lane, Stop(self._jobs[lane]))

    def end(self, finished: Finished) -> None:
        self.send(f"log {self._jobs.pop(finished.lane)}", finished)

    def forget(self, lanes: tuple[str, ...], reason: str) -> bool:
        for group in [group for group in self._groups if group.lanes == lanes]:
            self._failed_starts += not group.started
            if self._failed_starts >= MOST_FAILED_STARTS:
                raise ExecutionError(f"Ray Train cannot start its workers: {reason}")
            self._retire(group)
            self._bundles, self._counted = False, 0
        return len(lanes) == 1

    def send(self, box: str, message: Any) -> None:
        self._outbox.append((box, message))

    def wait(self, seconds: float, handle: Callable[[Any], None]) -> None:
        self._flush()
        with suppress(queue.Empty):
            while True:
                message, seconds = self.inbox.get(timeout=seconds), 0
                for group in self._groups if isinstance(message, Ready) else ():
                    if message.lane in group.lanes:
                        group.started, self._failed_starts = True, 0
                handle(message)

    def close(self) -> None:
        """Let the groups end properly, so that a cluster's dashboard shows them as finished."""
        for group in list(self._groups):
            self._retire(group)
        self._flush()
        deadline = time.monotonic() + (0 if self.cluster.embedded else SECONDS_TO_RETIRE)
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _flush(self) -> None:
        if self._outbox:
            ray.get(self.board.send.remote(self._outbox))
            self._outbox = []

    def _collect_mail(self) -> None:
        while True:
            for message in ray.get(self.board.receive.remote(ENGINE)):
                self.inbox.put(message)

    def _retire(self, group: _Group) -> None:
        self._groups.remove(group)
        for lane in group.lanes:
            self.send(lane, Retire())
            del self.shapes[lane]

    def _start(self, shape: Shape, count: int) -> None:
        name = f"{self.study.name} group {len(self._threads)}"
        lanes = tuple(f"{name} lane {index}" for index in range(count))
        meeting = (
            str(self.cluster.scratch / f"meeting-{len(self._threads)}") if self.cluster.embedded else None
        )
        orders = Orders(
            self.board, lanes, shape.cpus, shape.device_type, meeting, self.cluster.worker_environment
        )
        trainer = DataParallelTrainer(
            serve,
            train_loop_config={"orders": orders},
            backend_config=SharedDevices() if shape.workers > 1 else None,
            scaling_config=ScalingConfig(
                num_workers=shape.workers * count,
                use_gpu=bool(shape.gpus),
                resources_per_worker={"CPU": shape.cpus} | ({"GPU": shape.gpus} if shape.gpus else {}),
                accelerator_type=shape.accelerator,
            ),
            run_config=RunConfig(name=name, storage_path=self.storage),
        )

        def fit() -> None:
            try:
                trainer.fit()
            except Exception as error:
                print(f"{name}: {error}")
                lines = [line for line in str(error).splitlines() if line.strip()]
                cause = next((line for line in lines if "memory" in line and "killed" in line), lines[-1])
                self.inbox.put(Lost(lanes, cause[:400]))

        self.shapes |= dict.fromkeys(lanes, shape)
        self._threads.append(start_thread(fit, self.inbox))
        self._groups.append(_Group(lanes))


def start_thread(work: Callable[[], None], inbox: Inbox) -> threading.Thread:
    """Run `work` in the background. If it fails, the engine does."""

    def guarded() -> None:
        try:
            work()
        except BaseException as error:
            inbox.put(Crashed(error))

    thread = threading.Thread(target=guarded, daemon=True)
    thread.start()
    return thread
