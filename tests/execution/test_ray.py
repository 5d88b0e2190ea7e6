"""Studies on the private Ray, started as a user would start them."""

import ipaddress
import json
import os
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from contextlib import suppress

import psutil
import pytest
from safetensors.torch import save_file

from fairtrain.models.hub import import_timm
from orchestrator import load_results
from orchestrator.store import Store
from orchestrator.store.versions import sound_versions
from tests.studying import (
    debug_run,
    finish,
    python_path,
    record,
    scores,
    start,
    wait_until,
    weights,
    write_study,
)

pytestmark = pytest.mark.ray

# Every Python process records, and refuses, any attempt to reach beyond loopback.
AUDIT = """
import sys

def audit(event, arguments):
    address = arguments[1] if event in ("socket.connect", "socket.sendto") else None
    address = arguments if event == "socket.getaddrinfo" else address
    host = address[0] if isinstance(address, tuple) else None
    if host not in (None, "", "localhost", "127.0.0.1", "::1"):
        with open(LOG, "a") as log:
            print(event, host, sys.argv[0], file=log)
        raise OSError("refused by the test")

sys.addaudithook(audit)
open(LOG, "a").close()
"""


@pytest.fixture
def environment(tmp_path):
    """A fresh home, none of Ray's variables, the audit hook, and a mark that all descendants inherit."""
    (tmp_path / "home").mkdir()
    (tmp_path / "hook").mkdir()
    (tmp_path / "hook/sitecustomize.py").write_text(AUDIT.replace("LOG", repr(str(tmp_path / "outside.log"))))
    plain = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    return plain | {
        "HOME": str(tmp_path / "home"),
        "PYTHONPATH": python_path(tmp_path / "hook"),
        "MARK": uuid.uuid4().hex,
    }


def marked(environment):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (process.environ().get("MARK") == environment["MARK"])
    return found


def get(url, token=None):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
        return response.read().decode()


def test_the_private_ray_is_private_and_shows_each_run(tmp_path, environment):
    text = """
    seeds: [7]
    plugins: [faulty.py]
    variants:
      Pair: {resources: {workers: 2}}
      Slow pair: {resources: {workers: 2}, loss: {name: faulty}}
    """
    (tmp_path / "orders").write_text("wait")
    process = start(
        "run",
        write_study(tmp_path, text),
        "--results",
        tmp_path / "out",
        env=environment | {"RAY_ADDRESS": "127.0.0.1:9"},
    )
    line = next(line for line in process.stdout if line.startswith("Dashboard"))
    url, actor, token = re.search(r"(http://[\d.:]+)/#/actors/(\w+).*token (\w+)", line).groups()
    wait_until((tmp_path / "orders.waiting").exists, process)

    listening = {
        each.laddr.ip
        for child in marked(environment)
        for each in child.net_connections()
        if each.status == "LISTEN"
    }
    assert listening
    server = next(child for child in marked(environment) if child.name() == "gcs_server")
    ports = {each.laddr.port for each in server.net_connections() if each.status == "LISTEN"}
    assert {int(child.environ()["RAY_ADDRESS"].rpartition(":")[2]) for child in marked(environment)} <= {
        9,
        *ports,
    }
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening), listening
    with pytest.raises(urllib.error.HTTPError, match="401"):
        get(f"{url}/api/v0/tasks")

    def tasks():
        listed = json.loads(get(f"{url}/api/v0/tasks?limit=5000", token))["data"]["result"]["result"]
        runs = {task["name"]: task for task in listed if task["name"].startswith("study /")}
        return (
            runs
            if sorted(task["state"] for task in runs.values()) == ["FINISHED"] * 3 + ["RUNNING"]
            else None
        )

    assert wait_until(tasks, process)["study / Slow pair / seed 7 / epochs 2-4"]["state"] == "RUNNING"
    assert "study / Pair / seed 7: epoch 4 of 4" in get(
        f"{url}/api/v0/logs/file?actor_id={actor}&suffix=err&lines=100", token
    )
    wait_until((tmp_path / "out/study/table.md").exists, process)
    status = finish(start("status", tmp_path / "out/study"))
    assert re.search("1 done, 1 (running|stalled)", status)
    assert "already running" in finish(
        start("run", tmp_path / "study.yaml", "--results", tmp_path / "out"), 2
    )

    process.send_signal(signal.SIGTERM)
    assert "Interrupted" in finish(process, 130)
    assert not psutil.wait_procs(marked(environment), timeout=3)[1]
    assert (tmp_path / "outside.log").read_text() == ""

    # The two rows train alike, so the one that was interrupted must end with the other's weights.
    finish(start("run", tmp_path / "study.yaml", "--results", tmp_path / "out", env=environment))
    trained = weights(tmp_path / "out")
    assert trained["Pair", 7] == trained["Slow pair", 7]
    assert not psutil.wait_procs(marked(environment), timeout=3)[1]
    assert "Dashboard" not in finish(start("run", tmp_path / "study.yaml", "--results", tmp_path / "out"))


def test_a_failing_run_fails_alone_and_says_why(tmp_path):
    text = """
    seeds: [0]
    plugins: [faulty.py]
    variants:
      Bad: {loss: {name: faulty}, grid: {loss.always: [die, raise, nan, memory]}}
      Stuck: {loss: {name: faulty, always: wait}, resources: {stall_minutes: 0.3}}
      Slow: {loss: {name: faulty, always: dawdle}, resources: {stall_minutes: 0.1}}
      Good:
    """
    process = start("run", write_study(tmp_path, text), "--results", tmp_path / "out")
    wait_until((tmp_path / "orders.waiting").exists, process)
    wait_until(lambda: "stalled Stuck / seed 0" in finish(start("status", tmp_path / "out")), process)
    output = finish(process, 1)
    assert "Failed: Stuck / seed 0. It stalled in epoch 1" in output
    reasons = dict(re.findall(r"Failed: Bad \(always=(\w+)\) / seed 0\. (.*)", output))
    assert "worker died 3 times" in reasons["die"]
    assert "ZeroDivisionError: a slip in the plugin (faulty.py:" in reasons["raise"]
    assert "step" in reasons["nan"]
    assert "Out of memory" in reasons["memory"]
    assert "Traceback" not in output
    assert "pid=" not in output.replace(reasons["die"], "")
    assert {key[0] for key, value in scores(tmp_path / "out").items() if value} == {"Good", "Slow"}


def test_a_search_on_tune_survives_kills_and_equals_one_in_process(tmp_path, environment):
    text = """
    seeds: [0, 1]
    plugins: [faulty.py]
    base: {loss: {name: faulty}}
    variants:
      Base:
      Tuned: {search: {trials: 8, batch: 2, space: {train.lr: {low: 1e-4, high: 1, log: true}}}}
    """
    spec, out = write_study(tmp_path, text), tmp_path / "out"
    assert debug_run(spec, tmp_path / "clean") == 0

    def trials():
        return sum(len(study.searches[0].trials) for study in sound_versions(Store(out), "study"))

    process = start("run", spec, "--results", out, env=environment, start_new_session=True)
    wait_until(lambda: trials() >= 1, process)
    os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
    assert "Traceback" not in finish(process, 130)
    assert not psutil.wait_procs(marked(environment), timeout=3)[1]

    process = start("run", spec, "--results", out, env=environment)
    before = trials()
    wait_until(lambda: trials() > before, process)
    process.kill()
    process.wait()
    assert not psutil.wait_procs(marked(environment), timeout=20)[1]

    (tmp_path / "orders").write_text("die")
    finish(start("run", spec, "--results", out, env=environment))
    assert not (tmp_path / "orders").exists()
    assert record(out).searches == record(tmp_path / "clean").searches
    assert weights(out) == weights(tmp_path / "clean")
    assert scores(out) == scores(tmp_path / "clean")
    assert (tmp_path / "outside.log").read_text() == ""


SCRIPT = """
import os, signal, sys
from pathlib import Path
import orchestrator

before = dict(os.environ), signal.getsignal(signal.SIGTERM), os.getcwd()
spec = {"extends": "recipe.yaml", "plugins": [Path("code/mine.py")], "base": {"loss": {"name": "mine"}}}
tables = []
for margin in (0.1, 0.5):
    Path("code/helper.py").write_text(f"MARGIN = {margin}")
    arguments = {"results": "out", "overrides": {"seeds": [3], "train.epochs": 2}}
    assert orchestrator.plan_study(spec, **arguments).epochs_to_train == 2
    tables.append(orchestrator.run_study(spec, **arguments).runs)
    assert orchestrator.plan_study(spec, **arguments).epochs_to_train == 0
    assert tables[-1].equals(orchestrator.load_results("out/study").runs)
assert not tables[0].equals(tables[1])
assert "ray" not in sys.modules
assert before[1:] == (signal.getsignal(signal.SIGTERM), os.getcwd())
assert not [name for name in os.environ.keys() - before[0].keys() if "RAY" in name]
assert os.environ["HOME"] == before[0]["HOME"]
"""
# No worker has this folder on its path, so the helper can only come from the driver.
PLUGIN = """
from fairtrain.losses import LOSSES, MarginLoss

@LOSSES.register("mine")
class Mine(MarginLoss):
    def margin(self, cosines):
        import helper
        return cosines - helper.MARGIN
"""


def test_a_script_runs_studies_one_after_another(tmp_path, environment):
    write_study(tmp_path, "")
    (tmp_path / "code").mkdir()
    (tmp_path / "code/mine.py").write_text(PLUGIN)
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert not psutil.wait_procs(marked(environment), timeout=3)[1]


def test_two_workers_fine_tune_and_keep_the_best_epoch_with_no_network(tmp_path, environment):
    snapshot = tmp_path / "hub/models--timm--test_resnet.r160_in1k/snapshots" / ("0" * 40)
    snapshot.mkdir(parents=True)
    save_file(import_timm().create_model("test_resnet").state_dict(), snapshot / "model.safetensors")
    (snapshot.parent.parent / "refs").mkdir()
    (snapshot.parent.parent / "refs/main").write_text(snapshot.name)
    text = """
        seeds: [0]
        base:
          model: {name: timm, architecture: test_resnet, input_size: 16, stage: 2, frozen_stages: 2}
          method: {name: invreg, partitions: 1}
          train: {report_epoch: best, rescale: 1, views: 1, sampler: groups, optimizer: adamw, lr: 0.01}
          resources: {workers: 2}
    """
    spec, out = write_study(tmp_path, text), tmp_path / "out"
    finish(start("run", spec, "--results", out, env=environment | {"HF_HUB_CACHE": str(tmp_path / "hub")}))
    results = load_results(out / "study")
    by_epoch = results.curves.filter(name="validation/tar/Avg")["value"]
    assert (
        results.runs.filter(split="validation", metric="tar", group="Avg")["value"].item()
        == by_epoch[1:].max()
    )
    assert (tmp_path / "outside.log").read_text() == ""
