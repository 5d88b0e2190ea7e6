"""Starting a private Ray, or joining a user's cluster.

Ray reads some of its environment on import, so nothing here imports it before that is set.
"""

import os
import secrets
import signal
import site
import socket
import tempfile
from collections.abc import Iterable
from pathlib import Path

from fairtrain.errors import InputError
from orchestrator.execution.ending import start_watchdog
from orchestrator.plan.capacity import Capacity, Machine, Shape

SECONDS_TO_CONNECT = 5
SECONDS_TO_CHECK = 120
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",  # a failed run's task is never asked for its result
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",
}


class Cluster:
    """A process that has connected must end through `ending.exit_with_ray`."""

    def __init__(self, address: str | None) -> None:
        self.address = address
        self.embedded = address is None
        self.dashboard: str | None = None
        self.token: str | None = None
        self.worker_environment: dict[str, str] = {}
        self.scratch = Path()
        self._connected = False

    def connect(self) -> None:
        if self._connected:
            return
        self._connected = True
        os.environ.update(_ALWAYS)
        on_termination = signal.getsignal(signal.SIGTERM)
        url = self._start() if self.address is None else self._join(self.address)
        signal.signal(signal.SIGTERM, on_termination)  # Ray has put its own handler there
        self.dashboard = f"http://{url.removeprefix('http://')}" if url else None

    def capacity(self) -> Capacity:
        if self.embedded and not self._connected:
            return Capacity.local()
        self.connect()
        import ray

        return Capacity(tuple(_machine(node["Resources"]) for node in ray.nodes() if node["Alive"]))

    def check_reach(self, paths: Iterable[Path], shapes: set[Shape]) -> None:
        """Refuse to start if a node that could train lacks the package, the store or the data."""
        import ray

        def look(names: list[str]) -> list[str]:  # sent by value, so that it runs where we are not installed
            from importlib.util import find_spec

            missing = [name for name in names if not os.access(name, os.R_OK)]
            return missing + ([] if find_spec("orchestrator") else ["the package fair-face-orchestrator"])

        names = sorted(set(map(str, paths)))
        nodes = [
            node
            for node in ray.nodes()
            if node["Alive"] and any(map(_machine(node["Resources"]).suits, shapes))
        ]
        tasks = [
            ray.remote(look)
            .options(num_cpus=0, label_selector={"ray.io/node-id": node["NodeID"]})
            .remote(names)
            for node in nodes
        ]
        for node, missing in zip(nodes, ray.get(tasks, timeout=SECONDS_TO_CHECK), strict=True):
            if missing:
                raise InputError(
                    f"The node {node['NodeManagerHostname']} ({node['NodeManagerAddress']}) cannot reach "
                    f"{', '.join(missing)}. "
                    "The results folder and the data must have the same path on every node."
                )

    def _start(self) -> str | None:
        # Ray puts sockets in here, and a socket's path may have only about 100 characters.
        self.scratch = Path(
            tempfile.mkdtemp(prefix="ray-", dir=None if len(tempfile.gettempdir()) < 20 else "/tmp")
        )
        self.token = secrets.token_hex(16)
        # Ray's dashboard asks cloud metadata services where it is, unless it finds this file at home.
        (self.scratch / "ray_bootstrap_config.yaml").write_text("{}")
        self.worker_environment = {"HOME": str(Path.home())}
        os.environ.pop("RAY_AUTH_TOKEN_PATH", None)
        os.environ.pop("RAY_API_SERVER_ADDRESS", None)
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        os.environ.update(
            # Or else Ray Train's helpers ask the machine's latest Ray about our workers, whoever's it is.
            RAY_ADDRESS=f"127.0.0.1:{port}",
            RAY_GCS_SERVER_PORT=str(port),
            PYTHONUSERBASE=site.getuserbase(),
            HOME=str(self.scratch),
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on Linux too, this keeps Ray's listeners on loopback
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=self.token,
        )
        machine = Capacity.local().machines[0]  # Ray itself would ignore the cores that we are confined to
        start_watchdog(self.scratch)
        try:
            import ray

            context = ray.init(
                address="local",
                num_cpus=int(machine.cpus),
                num_gpus=int(machine.gpus),
                _temp_dir=str(self.scratch),
                dashboard_port=0,
                object_store_memory=100 * 2**20,
            )
        finally:
            os.environ.update(self.worker_environment)
        return context.dashboard_url

    @staticmethod
    def _join(address: str) -> str | None:
        if "://" in address:
            raise InputError(
                f"--address {address}: give `auto` or the head's HOST:PORT. From outside the cluster, "
                "use `ray job submit`."
            )
        try:
            if address != "auto":  # Ray itself would retry for many minutes
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), SECONDS_TO_CONNECT).close()
            import ray

            return ray.init(address=address).dashboard_url
        except Exception as error:
            raise InputError(f"--address {address}: cannot join a Ray cluster there: {error}") from error


def _machine(resources: dict[str, float]) -> Machine:
    kinds = frozenset(name.partition(":")[2] for name in resources if name.startswith("accelerator_type:"))
    return Machine(resources.get("CPU", 0), resources.get("GPU", 0), kinds)
