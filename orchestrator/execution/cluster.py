"""Where Ray runs: a private one on this machine, or a user's cluster. Nothing here imports Ray."""

import os
import secrets
import shutil
import site
import socket
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from fairtrain.errors import InputError
from orchestrator.plan.capacity import Machine, chosen_gpus, local_capacity

SECONDS_TO_CONNECT = 5
MARK = "ORCHESTRATOR_PRIVATE_RAY"  # in the environment of every process of a private Ray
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


@dataclass(frozen=True)
class Connected:
    """What Ray has at present."""

    dashboard: str | None
    machines: tuple[Machine, ...]


@dataclass(frozen=True)
class Cluster:
    address: str | None
    scratch: str
    init_options: dict[str, Any]
    environment: dict[str, str] = field(repr=False)
    """That of the driver's process."""
    token: str | None = field(default=None, repr=False)

    def clean_up(self) -> None:
        """Kill the private Ray, whose processes would otherwise outlive their driver by a minute."""
        seen = {os.getpid()}
        while not self.address and (found := [each for each in self._marked() if each.pid not in seen]):
            for process in found:
                seen.add(process.pid)
                with suppress(psutil.Error):
                    process.kill()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _marked(self) -> list[psutil.Process]:
        processes = psutil.process_iter(["environ"])
        return [each for each in processes if (each.info["environ"] or {}).get(MARK) == self.scratch]


def existing_cluster(address: str) -> Cluster:
    if "://" in address:
        raise InputError(
            f"--address {address}: give `auto` or the head's HOST:PORT. From outside the cluster, "
            "use `ray job submit`."
        )
    try:
        if address != "auto":  # Ray itself would retry for many minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), SECONDS_TO_CONNECT).close()
    except (OSError, ValueError) as error:
        raise InputError(f"--address {address}: cannot join a Ray cluster there: {error}") from error
    return Cluster(address, tempfile.mkdtemp(prefix="ray-"), {"address": address}, os.environ | _ALWAYS)


def private_cluster(gpus: str | None) -> Cluster:
    """A Ray that listens on loopback only, and contacts nothing outside."""
    (machine,) = local_capacity(gpus).machines  # Ray itself would ignore the cores that we are confined to
    # Ray puts sockets in here, and a socket's path may have only about 100 characters.
    scratch = tempfile.mkdtemp(prefix="ray-", dir=None if len(tempfile.gettempdir()) < 20 else "/tmp")
    # Ray's dashboard asks cloud metadata services where it is, unless it finds this file at home.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    token = secrets.token_hex(16)
    environment = (os.environ | _ALWAYS) | {
        # Or else Ray Train's helpers ask the machine's latest Ray about our workers, whoever's it is.
        "RAY_ADDRESS": f"127.0.0.1:{port}",
        "RAY_GCS_SERVER_PORT": str(port),
        "PYTHONUSERBASE": site.getuserbase(),
        "HOME": scratch,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray's listeners on loopback
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": token,
        MARK: scratch,
        "SPT_NOENV": "1",  # or Ray overwrites a process's environment when it sets its title
    }
    for name in ("RAY_AUTH_TOKEN_PATH", "RAY_API_SERVER_ADDRESS"):
        environment.pop(name, None)
    if gpus is not None:  # a scheduler such as SLURM may already have narrowed the choice
        visible = environment.get("CUDA_VISIBLE_DEVICES", "").split(",")
        chosen = (visible[number] if visible[0] else str(number) for number in chosen_gpus(gpus))
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(chosen)
    options = {
        "address": "local",
        "num_cpus": int(machine.cpus),
        "num_gpus": int(machine.gpus),
        "_temp_dir": scratch,
        "dashboard_port": 0,
        "object_store_memory": 100 * 2**20,
    }
    return Cluster(None, scratch, options, environment, token)
