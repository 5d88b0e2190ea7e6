"""No result outlives the code or the files that made it."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch

from fairtrain.models.checkpoints import load_checkpoint
from fairtrain.training.trainer import Trainer
from orchestrator import load_results, plan_study
from orchestrator.plan import code, syntax
from orchestrator.spec.plugins import Plugins
from orchestrator.spec.settings import COMPONENTS
from tests.studying import (
    COMMAND,
    ROOT,
    call,
    debug_run,
    epochs_trained,
    record,
    scores,
    stored,
    weights,
    write_study,
)

LOSS = """
from fairtrain.losses import LOSSES, MarginLoss
TOP

@LOSSES.register("NAME")
class Mine(MarginLoss):
    class Settings(MarginLoss.Settings):
        file: str = ""

    def margin(self, cosines):
        INSIDE
        return cosines - MARGIN
"""
MINE = "seeds: [0]\nplugins: [mine.py]\nbase: {loss: {name: mine}}"
MODEL = """
import torch
from fairtrain.registry import MODELS

@MODELS.register("mine")
class Mine(MODELS["small"]):
    def encode(self, images):
        return torch.relu(super().encode(images) - 0.5)
"""


def write_loss(folder, margin, top="", inside="pass", name="mine"):
    text = LOSS.replace("NAME", name).replace("TOP", top).replace("INSIDE", inside).replace("MARGIN", margin)
    (folder / f"{name}.py").write_text(text)


def same_as_fresh(spec, out, name="study"):
    shutil.rmtree(fresh := out.with_name("fresh"), ignore_errors=True)
    assert debug_run(spec, out) == debug_run(spec, fresh) == 0
    return (scores(out, name), weights(out, name)) == (scores(fresh, name), weights(fresh, name))


@pytest.mark.parametrize(
    ("top", "inside"),
    [
        ("from tools.outer import inner", "pass"),
        ("", "from tools.outer import inner"),
        ("import tools.outer", "inner = tools.outer.inner"),
        ("from importlib import import_module", "inner = import_module('tools.outer').inner"),
        ("import importlib\ninner = importlib.import_module('tools.' + 'outer').inner", "pass"),
        ("import sys, os\nsys.path.insert(0, os.path.dirname(__file__) + '/tools')\nimport inner", "pass"),
    ],
    ids=[
        "at the top",
        "in a function",
        "dotted",
        "by a literal name",
        "by a computed name",
        "on its own path",
    ],
)
def test_a_module_that_a_plugin_imports_counts(tmp_path, top, inside):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/outer.py").write_text("from . import inner")
    write_loss(tmp_path, "inner.MARGIN", top, inside)
    spec, out = write_study(tmp_path, MINE), tmp_path / "out"
    (tmp_path / "tools/inner.py").write_text("MARGIN = 0.1")
    assert debug_run(spec, out) == 0
    before = weights(out)
    (tmp_path / "tools/inner.py").write_text("MARGIN = 0.1  # as before")
    assert plan_study(spec, out).epochs_to_train == 0
    (tmp_path / "tools/inner.py").write_text("MARGIN = 0.5")
    assert same_as_fresh(spec, out)
    assert weights(out) != before


def test_a_module_that_cannot_be_tracked_fails_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "late.py").write_text("MARGIN = 0.1")
    write_loss(tmp_path, "__import__('la' + 'te'.lower()).MARGIN")
    assert debug_run(write_study(tmp_path, MINE.replace("[0]", "[0, 1]")), tmp_path / "out") == 1
    assert capsys.readouterr().out.count("/ seed") >= 4
    assert stored(tmp_path / "out", "checkpoints") == []


def test_an_installed_package_counts_by_its_version(tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "vendor-1.dist-info").mkdir(parents=True)
    (site / "vendor-1.dist-info/RECORD").write_text("vendor.py,,\n")
    monkeypatch.syspath_prepend(site)
    write_loss(tmp_path, "vendor.MARGIN", "import vendor")

    def to_train(version, text):
        (site / "vendor-1.dist-info/METADATA").write_text(f"Name: vendor\nVersion: {version}\n")
        (site / "vendor.py").write_text(text)
        return plan_study(write_study(tmp_path, MINE), tmp_path / "out").epochs_to_train

    assert to_train("1.0", "MARGIN = 0.1") == 4
    assert debug_run(tmp_path / "study.yaml", tmp_path / "out") == 0
    assert to_train("1.0+cpu", "MARGIN = 0.1; OTHER = 2") == 0
    assert to_train("1.1", "MARGIN = 0.1") == 4
    del sys.modules["vendor"]


@pytest.mark.parametrize(
    ("value", "opened"),
    [
        ("ROOT/data/margin.txt", "self.settings.file"),
        ("data/margin.txt", "Path(__file__).parent / self.settings.file"),
        ("margin.txt", "self.settings.file"),
        ("ROOT/data", "Path(self.settings.file, 'margin.txt')"),
    ],
)
def test_a_file_that_plain_text_names_counts(tmp_path, monkeypatch, value, opened):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path / "data" if value == "margin.txt" else tmp_path.parent)
    write_loss(tmp_path, f"float(open({opened}).read())", "from pathlib import Path")
    spec = write_study(
        tmp_path, MINE.replace("mine}", f"mine, file: {value.replace('ROOT', str(tmp_path))}}}")
    )
    (tmp_path / "data/margin.txt").write_text("0.1")
    assert debug_run(spec, tmp_path / "out") == 0
    assert plan_study(spec, tmp_path / "out").epochs_to_train == 0
    (tmp_path / "data/margin.txt").write_text("0.5")
    assert same_as_fresh(spec, tmp_path / "out")


@pytest.mark.parametrize(
    ("top", "margin"),
    [
        ("", "float(Path(__file__).with_name('beside.txt').read_text())"),
        ("", "float((Path(__file__).resolve().parent / 'data' / 'margin.txt').read_text())"),
        ("M = float(open(os.path.join(os.path.dirname(__file__), 'data/margin.txt')).read())", "M"),
        ("import numpy", "float(numpy.memmap(self.settings.file + '/margin.txt', 'S3')[0])"),
        ("def log(folder): open(folder + '/log', 'a').write('.'); return folder",
         "float(open(log(self.settings.file) + '/margin.txt').read())"),
    ],
    ids=["beside", "in a folder", "as it loads", "opened for update", "next to a log"],
)  # fmt: skip
def test_a_file_counts_however_a_plugin_comes_by_it(tmp_path, top, margin):
    (tmp_path / "data").mkdir()
    write_loss(tmp_path, margin, f"import os\nfrom pathlib import Path\n{top}")
    setting = f"mine, file: {tmp_path}/data}}" if "settings" in margin else "mine}"
    spec, before = write_study(tmp_path, MINE.replace("mine}", setting)), None
    for value in ("0.1", "0.5"):
        for name in ("beside.txt", "data/margin.txt"):
            (tmp_path / name).write_text(value)
        assert debug_run(spec, tmp_path / "out") == 0
        assert plan_study(spec, tmp_path / "out").epochs_to_train == 0
        assert before != (before := weights(tmp_path / "out"))


def test_a_file_that_is_added_to_a_folder_of_inputs_during_a_run_counts(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/first").touch()
    write_loss(tmp_path, "0.1")
    spec, train_step = write_study(tmp_path, MINE.replace("mine}", "mine, file: data}")), Trainer.train_step

    def add(self, *batch):
        subprocess.run(["touch", tmp_path / "data/second"], check=True)
        train_step(self, *batch)

    monkeypatch.setattr(Trainer, "train_step", add)
    assert debug_run(spec, tmp_path / "out") == 0
    assert plan_study(spec, tmp_path / "out").epochs_to_train == 4


def test_a_file_that_cannot_be_tracked_fails_the_run(tmp_path, capsys):
    (tmp_path / "margin1.txt").write_text("0.1")
    write_loss(tmp_path, "float(open(__file__[:-7] + f'margin{1}.txt').read())")
    assert debug_run(write_study(tmp_path, MINE), tmp_path / "out") == 1
    assert "margin1.txt by a computed name" in " ".join(capsys.readouterr().out.split())
    assert stored(tmp_path / "out", "checkpoints") == []


@pytest.mark.parametrize("name", ["'inner'", "self.settings.file"])
def test_a_component_that_a_plugin_takes_from_a_registry_counts(tmp_path, name):
    write_loss(tmp_path, "0", inside=f"cosines = LOSSES[{name}].margin(self, cosines)")
    text = MINE.replace("mine}", "mine, file: inner}").replace("[mine.py", "[inner.py, mine.py")
    spec, before = write_study(tmp_path, text), None
    for margin in ("0.1", "0.5"):
        write_loss(tmp_path, margin, name="inner")
        assert debug_run(spec, tmp_path / "out") == 0
        assert before != (before := weights(tmp_path / "out"))


@pytest.mark.parametrize(
    "inside",
    [
        "open(self.settings.file, 'a').write('step')",
        "torch.save(cosines, self.settings.file)",
        "torch.save(cosines, Path(__file__).with_name('last.pt'))",
        "own = Path(__file__).with_suffix('.' + 'own'); own.exists() or own.write_text('1'); own.read_text()",
    ],
)
def test_a_file_that_a_plugin_writes_does_not_count(tmp_path, inside):
    write_loss(tmp_path, "0.1", "import torch\nfrom pathlib import Path", inside)
    spec = write_study(tmp_path, MINE.replace("mine}", f"mine, file: {tmp_path}/steps.log}}"))
    assert debug_run(spec, tmp_path / "out") == 0
    assert plan_study(spec, tmp_path / "out").epochs_to_train == 0
    assert debug_run(spec, tmp_path / "out", "--set", "seeds=0,1") == 0


@pytest.mark.parametrize("put_back_after", [2, 60])
def test_weights_that_are_swapped_during_a_study_never_reach_the_store(tmp_path, monkeypatch, put_back_after):
    assert debug_run(write_study(tmp_path, "seeds: [0, 1]"), tmp_path / "first") == 0
    for seed, name in enumerate(("start.pt", "other.pt")):
        assert (
            call(
                "export",
                tmp_path / "first/study",
                "--format=weights",
                "--seed",
                seed,
                "--output",
                tmp_path / name,
            )
            == 0
        )
    spec, right = (
        write_study(tmp_path, "seeds: [0, 1, 2]\nbase: {model: {weights: start.pt}}"),
        (tmp_path / "start.pt").read_bytes(),
    )
    steps, train_step = [], Trainer.train_step

    def swap(self, *batch):
        steps.append(train_step(self, *batch))
        if len(steps) in (1, put_back_after):
            (tmp_path / "start.pt").write_bytes(
                (tmp_path / "other.pt").read_bytes() if len(steps) == 1 else right
            )

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train_step", swap)
        assert debug_run(spec, tmp_path / "out") == 1
    (tmp_path / "start.pt").write_bytes(right)
    assert same_as_fresh(spec, tmp_path / "out")


def test_only_the_latest_edit_is_accepted_and_the_outputs_say_which(tmp_path, capsys):
    text = "seeds: [0]\nplugins: [a.py, b.py]\nvariants: {A: {loss: {name: a}}, B: {loss: {name: b}}}"
    specs, out = [write_study(tmp_path, text, name) for name in ("one", "two")], tmp_path / "out"
    write_loss(tmp_path, "0.2", name="b")
    for margin in ("-0.3", "0.3"):
        write_loss(tmp_path, margin, name="a")
        assert [debug_run(spec, out) for spec in specs] == [0, 0]
    fixed, was = scores(out, "two"), record(out, "two").code["loss b"]
    write_loss(tmp_path, "0.2", "UNUSED = 1", name="b")
    capsys.readouterr()
    assert debug_run(specs[1], out, "--accept-code") == debug_run(specs[0], out) == 0
    assert epochs_trained(capsys) == 0
    for name in ("one", "two"):
        assert scores(out, name) == fixed
        origins = json.loads((out / name / "study.json").read_text())
        now = origins["code"]["loss b"]
        assert origins["accepted_code"] == [
            {"component": "loss b", "trained_with": was, "current": now, "rows": ["B"]}
        ]
        for file in ("table.md", "table.tex", "table.csv", "report.html"):
            assert "earlier code of the loss b" in (out / name / file).read_text()

    assert call("forget", out / "two") == 0
    assert plan_study(specs[0], out).epochs_to_train == 4


def test_epochs_that_follow_accepted_ones_say_so_too(tmp_path, capsys):
    spec, out = write_study(tmp_path, MINE), tmp_path / "out"
    for top, options in (("", []), ("UNUSED = 1", ["--accept-code"])):
        write_loss(tmp_path, "0.2", top)
        assert debug_run(spec, out, *options) == 0
    capsys.readouterr()
    assert debug_run(spec, out, "--set", "train.extra_epochs=1", "--set", "seeds=0,1") == 0
    assert epochs_trained(capsys) == 1 + 5
    runs = json.loads((out / "study/study.json").read_text())["runs"]
    assert [list(run["accepted_code"]) for run in runs] == [["loss mine"], []]


@pytest.mark.parametrize("between", ["another file of that name", "a version without the plugin"])
def test_the_edit_that_is_accepted_is_to_this_plugin(tmp_path, capsys, between):
    spec, out = write_study(tmp_path, MINE), tmp_path / "out"
    write_loss(tmp_path, "0.1")
    assert debug_run(spec, out) == 0
    right = weights(out)
    if between == "another file of that name":
        other = write_study(tmp_path / "other", MINE)
        write_loss(other.parent, "0.9")
        assert debug_run(other, out) == 0
    else:
        assert debug_run(spec, out, "--set", "loss.name=arcface") == 0
    write_loss(tmp_path, "0.1", "UNUSED = 1")
    capsys.readouterr()
    assert debug_run(spec, out, "--accept-code") == 0
    assert (epochs_trained(capsys), weights(out)) == (0, right)


def test_new_code_never_trains_under_the_key_of_accepted_code(tmp_path):
    spec, out = write_study(tmp_path, MINE), tmp_path / "out"
    write_loss(tmp_path, "0.1")
    assert debug_run(spec, out) == 0
    shutil.rmtree(out / ".store/checkpoints")
    write_study(tmp_path, MINE.replace("base: {", "base: {eval: {metrics: [intra]}, "))
    write_loss(tmp_path, "0.9")
    assert debug_run(spec, out, "--accept-code") == 0
    write_loss(tmp_path, "0.1")
    assert same_as_fresh(spec, out)


def test_trials_go_with_the_acceptance_that_kept_them(tmp_path):
    search = "{trials: 3, pruner: none, objective: tar, space: {train.lr: {low: 0.01, high: 0.5}}}"
    spec, out = write_study(tmp_path, f"{MINE}\nsearch: {search}"), tmp_path / "out"
    for margin, options in (("0.1", []), ("0.9", ["--accept-code"])):
        write_loss(tmp_path, margin)
        assert debug_run(spec, out, *options) == 0
    assert call("forget", out / "study", "--version", record(out).version) == 0
    assert same_as_fresh(spec, out)
    assert record(out).searches[0].trials == record(tmp_path / "fresh").searches[0].trials


def test_an_acceptance_stays_while_a_version_of_the_study_needs_it(tmp_path):
    spec, out = write_study(tmp_path, MINE), tmp_path / "out"
    for top, options in (("", []), ("UNUSED = 1", ["--accept-code"])):
        write_loss(tmp_path, "0.2", top)
        assert debug_run(spec, out, *options) == 0
    accepting = record(out).version
    assert debug_run(spec, out, "--set", "seeds=0,1") == 0
    for version, epochs in ((accepting, 0), (record(out).version, 4)):
        assert call("forget", out / "study", "--version", version) == 0
        assert plan_study(spec, out).epochs_to_train == epochs


def test_a_network_is_exported_after_its_plugin_has_gained_a_setting(tmp_path):
    spec = write_study(tmp_path, MINE.replace("loss", "model"))
    setting = "\n    class Settings(MODELS['small'].Settings):\n        verbose: bool = False\n"
    for text, options in ((MODEL, []), (MODEL + setting, ["--accept-code"])):
        (tmp_path / "mine.py").write_text(text)
        assert debug_run(spec, tmp_path / "out", *options) == 0
    assert call("export", tmp_path / "out/study", "--format", "weights") == 0


def test_an_export_is_the_network_that_was_scored(tmp_path):
    (tmp_path / "mine.py").write_text(MODEL)
    assert debug_run(write_study(tmp_path, MINE.replace("loss", "model")), tmp_path / "out") == 0
    assert call("export", tmp_path / "out/study", "--format", "weights", "--output", tmp_path / "net.pt") == 0
    images = torch.rand(3, 3, 32, 32)
    expected = load_checkpoint(tmp_path / "net.pt")(images).detach()
    (tmp_path / "mine.py").write_text(MODEL.replace("relu", "tanh"))
    plan_study(tmp_path / "study.yaml", tmp_path / "out")
    assert call("export", tmp_path / "out/study", "--format", "onnx", "--output", tmp_path / "net.onnx") == 0
    (got,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"images": images.numpy()})
    np.testing.assert_allclose(got, expected, atol=1e-4)


def test_an_export_is_refused_if_our_own_network_has_changed(tmp_path, monkeypatch, capsys):
    assert debug_run(write_study(tmp_path, "seeds: [0]"), tmp_path / "out") == 0
    monkeypatch.setattr("fairtrain.models.small.Small.encode", lambda self, images: self.trunk(images).tanh())
    assert call("export", tmp_path / "out/study", "--format", "onnx") == 2
    assert "another network" in capsys.readouterr().err


@pytest.mark.parametrize("asked_by", ["export", "a new metric"])
def test_scores_follow_the_weights_on_a_device_that_does_not_repeat_itself(tmp_path, asked_by):
    write_loss(tmp_path, "float(os.environ['DRIFT'])", "import os")
    spec, out = write_study(tmp_path, MINE), tmp_path / "out"
    options = ["--set", "eval.metrics=[intra]"] * (asked_by != "export")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DRIFT", "0.1")
        assert debug_run(spec, out) == 0
        first, before = record(out).version, load_results(out / "study").runs
        shutil.rmtree(out / ".store/checkpoints")
        if asked_by == "export":
            assert call("export", out / "study", "--format", "weights") == 2
        patch.setenv("DRIFT", "0.6")
        assert debug_run(spec, out, *options) == debug_run(spec, tmp_path / "fresh", *options) == 0
    assert (scores(out), weights(out)) == (scores(tmp_path / "fresh"), weights(tmp_path / "fresh"))
    assert not load_results(out / "study", first).runs.equals(before)


def test_a_method_with_parameters_can_start_late(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("""
from torch import nn
from fairtrain.methods import METHODS, Method

@METHODS.register("mine")
class Mine(Method):
    class Settings(Method.Settings):
        width: int = 1

    def __init__(self, settings, embedding_size, identities):
        super().__init__(settings, embedding_size, identities)
        self.layer, self.width = nn.Linear(embedding_size, settings.width), settings.width

    def objective(self, step):
        return step.classify().values.mean() + self.layer(step.embeddings).square().sum() / self.width

    @classmethod
    def influence(cls, setup, epoch):
        return super().influence(setup, epoch) if epoch >= 2 else None
""")
    text = MINE.replace("loss", "method")
    assert debug_run(write_study(tmp_path, text + "\ngrid: {method.width: [3, 5]}"), tmp_path / "out") == 0
    assert epochs_trained(capsys) == 2 + 2 * 2
    assert debug_run(write_study(tmp_path, text), tmp_path / "alone", "--set", "method.width=5") == 0
    assert weights(tmp_path / "alone")["base", 0] == weights(tmp_path / "out")["width=5", 0]


def test_rewording_a_message_or_adding_a_setting_retrains_nothing(tmp_path):
    spec = write_study(tmp_path, "seeds: [0]\nbase: {method: {name: mixup}}")
    assert debug_run(spec, tmp_path / "out") == 0
    shutil.copytree(ROOT / "fairtrain", tmp_path / "fairtrain")

    def edited(file, old, new, *options):
        path = tmp_path / "fairtrain" / file
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
        command = [*COMMAND, "plan", spec, "--results", tmp_path / "out", "--json", *options]
        output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
        return json.loads(output)["epochs_to_train"]

    cache, settings = tmp_path / "fairtrain/data/cache.py", "training/settings.py"
    cache.write_text(cache.read_text().replace("Cannot write to the cache {root}", "{root} is not writable"))
    assert edited(settings, "    flip:", "    jitter: float = 0.0\n    flip:") == 0
    assert (
        edited(
            "training/batches.py",
            "< settings.flip",
            "< settings.flip + settings.jitter",
            "--accept-code",
        )
        == 0
    )
    assert edited(settings, "flip: Chance = 0.5", "flip: Chance = 0.4", "--accept-code") == 4


@pytest.mark.parametrize(
    ("before", "after", "counts"),
    [
        ("raise ValueError('one')", "raise ValueError(f'two {2}')", False),
        ("print('one', x)", "print('two', x)", False),
        ("print('one', x.add_(1))", "print('one', x.add_(2))", True),
        ("prompt = 'a photo of a face'", "prompt = 'a drawing of a face'", True),
    ],
)
def test_in_a_plugin_only_messages_are_free(before, after, counts):
    assert (syntax.parse(before.encode(), False).hash != syntax.parse(after.encode(), False).hash) == counts


def test_every_built_in_setting_is_seen_to_be_read():
    """One that was not would leave the key alone when its default changed."""
    known = code.Code(Plugins())
    for kind, registry in COMPONENTS.items():
        for name, component in registry.items():
            read = known[f"{kind} {name}"].mentions | known[code.LOOP].mentions
            assert set(component.Settings.model_fields) <= read, name
