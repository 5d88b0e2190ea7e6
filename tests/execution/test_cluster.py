"""Studies on an existing cluster of three nodes, all on this machine."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.studying import COMMAND, finish, start, wait_until, weights, write_study

only_loopback = [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == ["lo"]
pytestmark = [
    pytest.mark.ray,
    pytest.mark.skipif(
        not only_loopback, reason="a stock Ray cluster calls out, so it needs a network with only loopback"
    ),
]

# Prints the addresses; then removes the node whose raylet has the process id that it reads.
NODES = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
options = {"num_cpus": int(sys.argv[1]), "num_gpus": int(sys.argv[2]), "object_store_memory": 80 * 2**20}
head = cluster.add_node(include_dashboard=True, dashboard_port=0, **options)
others = [cluster.add_node(**options) for _ in range(2)]
raylets = {node.all_processes["raylet"][0].process.pid: node for node in others}
print(cluster.address, head.webui_url, *raylets, flush=True)
for line in sys.stdin:
    cluster.remove_node(raylets[int(line)], allow_graceful=False)
"""


@pytest.fixture
def cluster(request):
    environment = os.environ | {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": "test",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    process = subprocess.Popen(
        [sys.executable, "-c", NODES, *request.param],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment,
    )
    address, dashboard, *raylets = process.stdout.readline().split()
    started = psutil.Process(process.pid).children(recursive=True)
    yield process, address, dashboard, [psutil.Process(int(pid)) for pid in raylets], environment
    for each in {*started, *psutil.Process(process.pid).children(recursive=True)}:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.kill()


@pytest.mark.parametrize("cluster", [("1", "0")], indirect=True, ids=["one core each"])
def test_a_study_spans_nodes_outlives_one_and_can_be_submitted(tmp_path, cluster):
    nodes, address, dashboard, raylets, environment = cluster
    text = """
    seeds: [0]
    plugins: [faulty.py]
    base: {resources: {workers: 2}}
    variants: {Undisturbed: , Disturbed: {loss: {name: faulty}}}
    """
    spec, options = write_study(tmp_path, text), ["--results", tmp_path / "out", "--address", address]
    refused = finish(start("run", spec, *options, "--set", "resources.cpus=2", env=environment), 2)
    assert "3 CPUs and 0 GPUs on 3 machines" in refused

    # In its own mount namespace, the driver has a disk that the nodes lack.
    (tmp_path / "local").mkdir()
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', tmp_path / "local"]
    command = [*private, *COMMAND, "run", spec, "--results", tmp_path / "local", "--address", address]
    unreachable = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert unreachable.returncode == 2, unreachable.stderr
    assert f"cannot reach {tmp_path / 'local'}" in unreachable.stderr
    refused = finish(
        start("run", spec, "--results", tmp_path / "out", "--address", "127.0.0.1:9", env=environment), 2
    )
    assert "cannot join" in refused

    (tmp_path / "orders").write_text("wait")
    process = start("run", spec, *options, env=environment)
    wait_until((tmp_path / "orders.waiting").exists, process)
    hosts = [
        raylet
        for raylet in raylets
        if any("RayTrainWorker" in " ".join(child.cmdline()) for child in raylet.children())
    ]
    print(hosts[0].pid, file=nodes.stdin, flush=True)  # each node has one core, so the run spans two
    finish(process)
    trained = weights(tmp_path / "out")
    assert trained["Disturbed", 0] == trained["Undisturbed", 0]

    write_study(tmp_path, "seeds: [0]\nsearch: {trials: 2, space: {train.lr: [0.1, 0.2]}}", "job")
    submit = [
        Path(sys.executable).with_name("ray"),
        "job",
        "submit",
        "--address",
        f"http://{dashboard}",
        "--",
    ]
    job = [*submit, *COMMAND, "run", tmp_path / "job.yaml", "--results", tmp_path / "out"]
    submitted = subprocess.run(job, env=environment, capture_output=True, text=True, timeout=300)
    assert submitted.returncode == 0, submitted.stdout + submitted.stderr
    assert "sign in" not in submitted.stdout  # it ran on the cluster, and started no Ray of its own
    assert len(weights(tmp_path / "out", "job")) == 1


# The command, with workers that note which GPU Ray gave them and then train on the CPU.
WITHOUT_CUDA = """
import os, sys
from orchestrator.cli import main
from orchestrator.execution import groups, worker

def serve(config, notes=sys.argv.pop()):
    import ray, torch

    def device(orders):
        with open(notes, "a") as file:
            share = ray.get_runtime_context().get_assigned_resources()["GPU"]
            print(orders.device_type, os.environ["CUDA_VISIBLE_DEVICES"], share, file=file)
        return torch.device("cpu")

    worker._device = device
    worker.serve(config)

groups.serve = serve
main()
"""


@pytest.mark.parametrize("cluster", [("2", "1")], indirect=True, ids=["a declared GPU each"])
def test_a_worker_is_given_its_share_of_a_gpu(tmp_path, cluster):
    _, address, _, _, environment = cluster
    spec = write_study(tmp_path, "seeds: [0]\nbase: {resources: {gpus: 0.5}}")
    options = ["run", spec, "--results", tmp_path / "out", "--address", address, tmp_path / "notes"]
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_CUDA, *options],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "notes").read_text() == "cuda 0 0.5\n"
