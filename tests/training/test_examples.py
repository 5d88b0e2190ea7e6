"""The examples, and the code in the pages on plugins and the library, run as written."""

import re
import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from fairtrain.registry import LOSSES, METHODS, MODELS
from fairtrain.training.trainer import Trainer
from tests.training.runs import faces, setup, whole_and_resumed

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def plugins(monkeypatch):
    for registry in LOSSES, METHODS, MODELS:
        monkeypatch.setattr(registry, "_classes", dict(registry))
    for block in blocks("plugins.md", "python"):
        exec(block, {"__name__": __name__})


def test_the_page_shows_the_example_files():
    loss, study = (
        (ROOT / f"examples/sphereface.{kind}").read_text(encoding="utf-8") for kind in ("py", "yaml")
    )
    assert [loss, study] == [blocks("plugins.md", language)[0] for language in ("python", "yaml")]
    assert len(loss.splitlines()) < 30


@pytest.mark.parametrize(
    ("method", "logged"),
    [({"method": "invreg", "source": "random"}, "penalty"), ({"method": "centres"}, "distance")],
)
def test_plugins_train_and_resume(plugins, method, logged):
    model = MODELS.settings("perceptron", input_size=8, embedding_size=8, hidden=16)
    run = replace(setup(loss="sphereface", **method), model=model)
    whole, resumed = whole_and_resumed(lambda: Trainer(run, faces(), 0, "cpu"))
    assert whole == resumed
    assert whole["history"][-1][logged] > 0


def test_invreg_learns_in_a_users_own_loop(capsys):
    runpy.run_path(str(ROOT / "examples/own_loop.py"))
    untrained, trained = map(float, re.findall(r"aTPR ([\d.]+)", capsys.readouterr().out))
    assert trained > untrained + 0.3


def test_the_training_loop_runs_without_ray(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("library.md", "python")[0], {})
    assert 0 < float(capsys.readouterr().out.split()[-1]) <= 1
    assert (tmp_path / "state.pt").exists()
