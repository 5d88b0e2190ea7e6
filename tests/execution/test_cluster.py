"""Studies on an existing cluster of several nodes, all on this machine."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress

import psutil
import pytest
import torch

from tests.studying import (
    COMMAND,
    debug_run,
    finish,
    only_loopback,
    python_path,
    record,
    scores,
    start,
    wait_until,
    weights,
    write_study,
)

pytestmark = [pytest.mark.ray, only_loopback]

# For each line of options, it adds a node and prints its raylet's process id. Such an id removes the node.
NODES = """
import json, os, socket, sys
from ray.cluster_utils import Cluster

cluster, nodes, small = Cluster(), {}, {"object_store_memory": 80 * 2**20}
with socket.create_server(("127.0.0.1", 0)) as unused:  # older Rays give every job agent the same port
    ports = {"dashboard_port": 0, "dashboard_agent_listen_port": unused.getsockname()[1]}
head = cluster.add_node(num_cpus=0, include_dashboard=sys.argv[1] == "True", **ports, **small)
# As `ray start` does. Without it, `auto` might mean another test's cluster.
with open(os.environ["RAY_TMPDIR"] + "/ray/ray_current_cluster", "w") as file:
    file.write(cluster.address)
print(cluster.address, head.webui_url or "-", flush=True)
for order in map(json.loads, sys.stdin):
    if isinstance(order, int):
        cluster.remove_node(nodes[order], allow_graceful=False)
    else:
        node = cluster.add_node(**small, **order)
        nodes[order := node.all_processes["raylet"][0].process.pid] = node
    print(order, flush=True)
"""
# A network file system at its worst, in every process: others' new files show up 30 s late, and there is
# neither flock nor rename.
SLOW_FILES = """
import fcntl, importlib.util, os, sys, time

def refuse(*arguments):
    raise OSError(38, "Function not implemented")

def audit(event, arguments):
    if event == "os.rename" and str(arguments[1]).startswith(RESULTS):
        refuse()

class Patch:
    def find_spec(self, name, path, target=None):
        if name != "orchestrator.store.objects":
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), patch(module.Objects))
        return spec

def patch(Objects):
    fcntl.flock = fcntl.lockf = refuse
    sys.addaudithook(audit)
    get, put, listing, own = Objects.get, Objects.put, Objects.list, set()

    def shows(objects, name):
        path = f"{objects.location}/{name}"
        try:
            late = path not in own and time.time() - os.stat(path).st_mtime < 30
        except OSError:
            return False
        if late:
            open(RESULTS + ".hidden", "a").write(name + "\\\\n")
        return not late

    def write(self, name, *parts, **options):
        own.add(f"{self.location}/{name}")
        put(self, name, *parts, **options)

    Objects.put = write
    Objects.get = lambda self, name: get(self, name) if shows(self, name) else None
    Objects.list = lambda self: {name: size for name, size in listing(self).items() if shows(self, name)}

sys.meta_path.insert(0, Patch())
"""
STUDY = """
seeds: [0, 1]
plugins: [faulty.py]
variants:
  Base: {loss: {name: faulty}}
  Tuned: {search: {trials: 4, batch: 2, space: {train.lr: {low: 1e-3, high: 1, log: true}}}}
"""


class Nodes:
    def __init__(self, dashboard=False, prefix=(), **variables):
        plain = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self.variables = {
            "RAY_TMPDIR": tempfile.mkdtemp(),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": "test",
            "RAY_USAGE_STATS_ENABLED": "0",
            **variables,
        }
        self.process = subprocess.Popen(
            [*prefix, sys.executable, "-c", NODES, str(dashboard)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=plain | self.variables,
        )
        self.address, self.dashboard = self.process.stdout.readline().split()
        self.started = set()

    def order(self, order):
        self.started |= set(psutil.Process(self.process.pid).children(recursive=True))
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def add(self, num_cpus=1, **options):
        return psutil.Process(self.order({"num_cpus": num_cpus, **options}))

    def run(self, spec, results, *options):
        return start(
            "run",
            spec,
            "--results",
            results,
            "--address",
            self.address,
            *options,
            env=os.environ | self.variables,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in {*self.started, *psutil.Process(self.process.pid).children(recursive=True)}:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.process.kill()
        shutil.rmtree(self.variables["RAY_TMPDIR"], ignore_errors=True)


def trains(raylet):
    with suppress(psutil.Error):
        return any("RayTrainWorker" in " ".join(child.cmdline()) for child in raylet.children())


def test_nodes_that_share_only_a_bucket_come_and_go(tmp_path, bucket):
    # The nodes have an empty disk where the driver has the study and its plugin, and no keys to the bucket.
    (tmp_path / "driver").mkdir()
    apart = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', tmp_path / "driver"]
    spec = write_study(tmp_path / "driver", STUDY + "  Held: {loss: {name: held}}")
    (tmp_path / "driver/faulty.py").write_text(
        (tmp_path / "driver/faulty.py").read_text() + HELD.replace("FOLDER", str(tmp_path))
    )
    with Nodes(prefix=apart) as nodes:
        raylets = [nodes.add(), nodes.add()]
        process = nodes.run(spec, bucket.url)
        holder = int(
            wait_until(lambda: (tmp_path / "held").exists() and (tmp_path / "held").read_text(), process)
        )
        (lost,) = [raylet for raylet in raylets if raylet.pid == holder]
        nodes.order(lost.pid)
        (tmp_path / "awaited").write_text(str(nodes.add().pid))
        finish(process)
    assert debug_run(spec, tmp_path / "alone") == 0
    assert (weights(bucket.url), scores(bucket.url)) == (
        weights(tmp_path / "alone"),
        scores(tmp_path / "alone"),
    )
    assert record(bucket.url).searches == record(tmp_path / "alone").searches


# A loss whose runs stop midway until the awaited node, which joins late, has trained a step of one.
HELD = """
@LOSSES.register("held")
class Held(LOSSES["arcface"]):
    steps = 0

    def margin(self, cosines):
        self.steps += 1
        folder = Path("FOLDER")
        if (folder / "awaited").exists() and (folder / "awaited").read_text() == str(os.getppid()):
            (folder / "worked").touch()
        while self.steps == 30 and not (folder / "worked").exists():
            (folder / "held").write_text(str(os.getppid()))
            time.sleep(1)
        return super().margin(cosines)
"""


def test_files_that_show_up_late_cost_no_epoch(tmp_path):
    spec, out = write_study(tmp_path, STUDY.replace("trials: 4", "trials: 2, pruner: none")), tmp_path / "out"
    (tmp_path / "hook").mkdir()
    (tmp_path / "hook/sitecustomize.py").write_text(SLOW_FILES.replace("RESULTS", repr(str(out))))
    with Nodes(PYTHONPATH=python_path(tmp_path / "hook")) as nodes:
        nodes.add(), nodes.add()
        finish(nodes.run(spec, out))
    assert (tmp_path / "out.hidden").read_text()
    assert debug_run(spec, tmp_path / "alone") == 0
    assert (weights(out), scores(out)) == (weights(tmp_path / "alone"), scores(tmp_path / "alone"))
    log = (out / ".store/logs/study.log").read_text()
    started = [line.partition("study / ")[2] for line in log.splitlines() if line.endswith(": started")]
    assert started and len(started) == len(set(started))


def test_a_run_spans_nodes_waits_for_them_and_outlives_one(tmp_path):
    text = """
    seeds: [0]
    plugins: [faulty.py]
    base: {resources: {workers: 2}}
    variants: {Undisturbed: , Disturbed: {loss: {name: faulty}}}
    """
    spec, out = write_study(tmp_path, text), tmp_path / "out"
    (tmp_path / "orders").write_text("wait")
    with Nodes(dashboard=True) as nodes:
        raylets = [nodes.add()]
        process = nodes.run(spec, out)
        assert any("waiting for workers: resources ask for 2 workers" in line for line in process.stdout)
        raylets += [nodes.add(), nodes.add()]
        wait_until((tmp_path / "orders.waiting").exists, process)
        nodes.order(next(filter(trains, raylets)).pid)
        finish(process)
        assert weights(out)["Disturbed", 0] == weights(out)["Undisturbed", 0]

        job = write_study(tmp_path, "seeds: [0]\nsearch: {trials: 2, space: {train.lr: [0.1, 0.2]}}", "job")
        submit = [
            sys.executable,
            "-m",
            "ray.scripts.scripts",
            "job",
            "submit",
            "--address",
            f"http://{nodes.dashboard}",
            "--",
        ]
        submitted = subprocess.run(
            [*submit, *COMMAND, "run", job, "--results", out],
            env=os.environ | nodes.variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert submitted.returncode == 0, submitted.stdout + submitted.stderr
    assert "sign in" not in submitted.stdout  # it ran on the cluster, and started no Ray of its own
    assert len(weights(out, "job")) == 1


def test_workers_that_cannot_start_say_why_at_once(tmp_path):
    (tmp_path / "driver").mkdir()
    (tmp_path / "hook").mkdir()
    # A node would wait two minutes for the store, in case it is only late.
    (tmp_path / "hook/sitecustomize.py").write_text(
        "import sys\nif 'default_worker' in ' '.join(sys.orig_argv):\n"
        "    import orchestrator.store.store as store\n    store.SECONDS_TO_APPEAR = 1"
    )
    apart = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', tmp_path / "driver"]
    spec, out = write_study(tmp_path, "seeds: [0]"), tmp_path / "out"
    assert "cannot join" in finish(start("run", spec, "--results", out, "--address", "127.0.0.1:9"), 2)
    with Nodes(
        prefix=apart, PYTHONPATH=python_path(tmp_path / "hook"), GLOO_SOCKET_IFNAME="nonesuch0"
    ) as nodes:
        nodes.add(2, num_gpus=1)
        on_cpus = "--set=resources.gpus=0"
        said = finish(nodes.run(spec, tmp_path / "driver/out", on_cpus), 2)
        assert f"cannot reach {tmp_path / 'driver/out'}" in said
        said = finish(nodes.run(spec, out, on_cpus, "--set=resources.workers=2"), 1)
        assert "cannot form their group" in said and "nonesuch0" in said
        if not torch.cuda.is_available():  # the node only declares its GPU
            said = finish(nodes.run(spec, out, "--set=resources.gpus=0.5"), 1)
            assert "cannot use the GPU" in said and "--gpus none" in said
