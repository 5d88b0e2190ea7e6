"""Writing tiny studies, and running them as a user would."""

import csv
import io
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest
import torch
from PIL import Image

from fairtrain.data.settings import GeneratedData
from fairtrain.data.splits import open_splits
from orchestrator.cli.app import execute
from orchestrator.store import Store
from orchestrator.store.versions import read_study

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "orchestrator"]
RECIPE = """
base:
  data: {identities: 24, images: 4, test_identities: 6, test_images: 3}
  method: {partition_batch_size: 16}
  train: {epochs: 4, batch_size: 8}
  eval: {far: 0.05, fpr: 0.05}
"""

# Trains exactly as ArcFace does, except that once the file `orders` says so it misbehaves at some step.
FAULTY_LOSS = """
import os, signal, time
from pathlib import Path

import torch
from fairtrain.losses import LOSSES

ORDERS = Path(ORDERS_FILE)


@LOSSES.register("faulty")
class Faulty(LOSSES["arcface"]):
    class Settings(LOSSES["arcface"].Settings):
        always: str = ""

    steps = 0

    def margin(self, cosines):
        self.steps += 1
        fault = self.settings.always
        if self.steps == 22 and ORDERS.exists():
            with ORDERS.open("a+") as orders:  # as a file of its own, so that it is no input
                orders.seek(0)
                fault = orders.read()
            ORDERS.unlink(missing_ok=True)
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "wait":
            ORDERS.with_suffix(".waiting").touch()
            time.sleep(600)
        if fault == "dawdle":
            time.sleep(0.25)
        if fault == "raise":
            raise ZeroDivisionError("a slip in the plugin")
        if fault == "memory":
            torch.empty(2**50)
        return super().margin(cosines) * (float("nan") if fault == "nan" and self.steps > 3 else 1)
"""


only_loopback = pytest.mark.skipif(
    [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] != ["lo"],
    reason="stock Ray and S3 clients call out, so they need a network with only loopback",
)


def python_path(folder):
    """PYTHONPATH with that folder first. The rest stays, since it may choose the Ray that is tested."""
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def write_study(folder, text, name="study"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "recipe.yaml").write_text(RECIPE)
    (folder / "faulty.py").write_text(FAULTY_LOSS.replace("ORDERS_FILE", repr(str(folder / "orders"))))
    path = folder / f"{name}.yaml"
    path.write_text("extends: recipe.yaml\n" + textwrap.dedent(text))
    return path


def write_faces(folder, seed=0):
    """Thirty generated people as a folder for each, named after the set."""
    faces = open_splits(GeneratedData(identities=30, images=4, seed=seed), False).train
    for index, pixels in enumerate(faces.read(range(len(faces)), 32)):
        person = folder / f"{folder.name}{faces.labels[index]}"
        person.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(person / f"{index}.png")


def call(*arguments):
    """A command in this process. Returns its exit status."""
    return execute([str(argument) for argument in arguments])


def debug_run(spec, results, *options):
    return call("run", spec, "--results", results, "--debug", *options)


def start(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def finish(process, status=0):
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.terminate()
    assert process.returncode == status, output
    return output


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def scores(results, name="study"):
    text = Store(results).results.get(f"{name}/runs.csv").decode()
    return {
        (line["row"], line["seed"], line["split"], line["metric"], line["group"]): line["value"]
        for line in csv.DictReader(io.StringIO(text))
    }


def record(results, name="study"):
    return read_study(Store(results), name)


def trials(results, name="study"):
    return record(results, name).searches[0].trials


def stored(results, kind, key=""):
    """The files of one kind in a store, or those of one key."""
    return sorted((results / ".store" / kind).glob(f"{key}*"))


def damage(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def epochs_trained(capsys):
    """How many epochs `--debug` has reported since the output was last read."""
    return capsys.readouterr().out.count("  epoch ")


def weights(results, name="study"):
    """Every run's final network and prototypes, as bytes."""
    store = Store(results)
    found = {}
    for run in read_study(store, name).runs:
        state = torch.load(io.BytesIO(store.get(store.weights(run)[run.state].checkpoint)), weights_only=True)
        found[run.row, run.seed] = [
            value.numpy().tobytes() for part in ("model", "loss") for value in state[part].values()
        ]
    return found
