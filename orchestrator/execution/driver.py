"""The process that is Ray's driver. It starts or joins Ray, runs Train and Tune, and relays messages.

Ray takes over a process: its signals, its environment and its output. So it gets one of its own for each
`run_study`, and that ends, with all that it has started, as soon as the session hangs up or dies.
"""

import gc
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from orchestrator.execution.cluster import Cluster, Connected
from orchestrator.messages import SESSION, Fatal, Lost
from orchestrator.plan.capacity import Machine
from orchestrator.worker.config import GroupConfig, StudyConfig

SECONDS_BETWEEN_COUNTS = 2
SECONDS_TO_RETIRE = 3


class Driver:
    """The session calls its public methods by sending their names."""

    def __init__(self, cluster: Cluster, tell: Callable[[Any], None]) -> None:
        self.cluster, self._tell = cluster, tell
        self.groups: list[threading.Thread] = []

    def connect(self, name: str, study: StudyConfig | None) -> None:
        import ray

        from orchestrator.execution.mailbox import Runs

        # It takes a second, and Ray leaves a core idle while it starts.
        importing = self._background(lambda: import_module("ray.train"))
        try:
            dashboard = ray.init(**self.cluster.init_options).dashboard_url
        except Exception as error:
            if self.cluster.address is None:
                raise
            self._tell(
                Fatal(f"--address {self.cluster.address}: cannot join a Ray cluster there: {error}", True)
            )
            return
        importing.join()  # Ray Train and Tune import each other, which fails from two threads
        self._name = name
        if study:
            # It takes no core, and cannot be lost with a worker's node.
            here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
            options = {"name": name, "num_cpus": 0, "label_selector": here, "max_concurrency": 100_000}
            self._mailbox: Any = ray.remote(Runs).options(**options).remote(study)
            self._background(self._relay)
        self._background(lambda: self._count_machines(dashboard if study else None))

    def start_group(self, group: GroupConfig) -> None:
        from ray.train import RunConfig, ScalingConfig
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        from orchestrator.worker.backend import SharedDevices
        from orchestrator.worker.serve import serve

        trainer = DataParallelTrainer(
            serve,
            train_loop_config={"group": group, "mailbox": self._mailbox},
            backend_config=SharedDevices() if group.processes > len(group.workers) else None,
            scaling_config=ScalingConfig(
                num_workers=group.processes,
                use_gpu=bool(group.gpus),
                resources_per_worker={"CPU": group.cpus} | ({"GPU": group.gpus} if group.gpus else {}),
                accelerator_type=group.accelerator,
            ),
            run_config=RunConfig(
                name=f"{self._name} {group.name}", storage_path=f"{self.cluster.scratch}/train"
            ),
        )

        def fit() -> None:
            try:
                trainer.fit()
            except Exception as error:
                print(f"{group.name}: {error}", flush=True)
                lines = [line for line in str(error).splitlines() if line.strip()]
                cause = next((line for line in lines if "memory" in line and "killed" in line), lines[-1])
                self.send(SESSION, Lost(group.workers, cause[:400]))  # behind all that its workers have said

        self.groups.append(self._background(fit))

    def search(self, searches: Sequence[Any]) -> None:
        from orchestrator.search.proposals import Proposals
        from orchestrator.search.tuning import run_trials

        proposals = Proposals(searches, self._tell)
        self._background(
            lambda: run_trials(proposals, self._name, self._name, f"{self.cluster.scratch}/tune")
        )

    def train(self, worker: str, job: bytes, title: str) -> None:
        self._mailbox.train.options(name=title).remote(worker, job, title)

    def send(self, address: str, message: Any) -> None:
        self._mailbox.send.remote(address, message)

    def kill(self, worker: str) -> None:
        self._mailbox.kill.remote(worker)

    def obey(self, commands: "queue.SimpleQueue[tuple[Any, ...]]") -> None:
        while True:
            name, *arguments = commands.get()
            getattr(self, name)(*arguments)

    def guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except BaseException as error:
            traceback.print_exc()
            self._tell(Fatal(f"Ray has failed: {error}"))

    def _background(self, work: Callable[[], object]) -> threading.Thread:
        thread = threading.Thread(target=self.guarded, args=[work], daemon=True)
        thread.start()
        return thread

    def _relay(self) -> None:
        import ray

        while True:
            for event in ray.get(self._mailbox.events.remote()):
                self._tell(event)

    def _count_machines(self, dashboard: str | None) -> None:
        import ray

        host = dashboard and dashboard.removeprefix("http://")
        page = f"http://{host}/#/actors/{ray.get(self._mailbox.id.remote())}" if host else None
        while True:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            self._tell(Connected(page, tuple(map(_machine, nodes))))
            time.sleep(SECONDS_BETWEEN_COUNTS)


def _machine(resources: dict[str, float]) -> Machine:
    kinds = frozenset(name.partition(":")[2] for name in resources if name.startswith("accelerator_type:"))
    return Machine(resources.get("CPU", 0), resources.get("GPU", 0), kinds)


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects, and little garbage
    session, sending = Connection(int(sys.argv[1])), threading.Lock()
    os.set_inheritable(session.fileno(), False)
    commands: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()

    def tell(event: Any) -> None:
        with sending:
            session.send(event)

    def listen() -> None:
        try:
            while True:
                commands.put(session.recv())
        finally:
            # Groups that end by themselves show as finished on a cluster's dashboard.
            deadline = time.monotonic() + SECONDS_TO_RETIRE * bool(driver.cluster.address)
            for group in driver.groups:
                group.join(max(0, deadline - time.monotonic()))
            driver.cluster.clean_up()
            os.killpg(0, signal.SIGKILL)  # `ray.shutdown` takes seconds, and aborts threads that wait on Ray

    driver = Driver(session.recv(), tell)
    threading.Thread(target=listen).start()
    driver.guarded(lambda: driver.obey(commands))


if __name__ == "__main__":
    main()
