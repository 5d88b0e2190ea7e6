"""Studies that train nothing."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from fairtrain.data.settings import FileData, GeneratedData
from fairtrain.data.sources import open_faces
from fairtrain.data.splits import open_splits
from fairtrain.embedding import embed
from fairtrain.models.checkpoints import load_checkpoint
from orchestrator import plan_study, run_study
from orchestrator.spec.study import load_study
from tests.studying import call, debug_run, write_faces, write_study

AUDIT = """
base:
  data: {test: faces.csv, group: [side, age]}
  train: {epochs: 0}
  eval: {far: 0.05, fpr: 0.05, mirror: false}
variants:
  Weights: {model: {weights: a.pt}}
  ONNX: {model: {weights: a.onnx}}
  Embeddings: {model: {embeddings: a.npy}}
  Other: {model: {weights: b.pt}}
"""
PLUGIN = """
from fairtrain.models import Model
from fairtrain.registry import MODELS

@MODELS.register("pixels")
class Pixels(Model):
    def forward(self, images):
        return images.flatten(1)
"""


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Two trained networks, one of them in every form, and 80 people to score them on."""
    folder = tmp_path_factory.mktemp("models")
    assert debug_run(write_study(folder, "seeds: [0]\ngrid: {train.epochs: [6, 1]}"), folder / "out") == 0
    for row, name, format in ("6", "a.pt", "weights"), ("6", "a.onnx", "onnx"), ("1", "b.pt", "weights"):
        options = "--row", f"epochs={row}", "--format", format, "--output", folder / name
        assert call("export", folder / "out/study", *options) == 0
    shutil.rmtree(folder / "out")
    faces = open_splits(GeneratedData(test_identities=20, test_images=4), False).test
    lines = ["identity,side,age,path"]
    for index in np.random.default_rng(0).permutation(len(faces)):
        Image.fromarray(faces.read([index], 32)[0]).save(folder / f"{index}.png")
        person = faces.labels[index]
        lines.append(
            f"p{person},{['left', 'right'][person % 2]},{['old', 'young'][person // 40]},{index}.png"
        )
    (folder / "faces.csv").write_text("\n".join(lines))
    (folder / "labels.csv").write_text("\n".join(line.rpartition(",")[0] for line in lines))
    np.save(
        folder / "a.npy", embed(load_checkpoint(folder / "a.pt"), open_faces(folder / "faces.csv"), "cpu")
    )
    return folder


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "audit")


def audit(folder, text=AUDIT, **overrides):
    (folder / "audit.yaml").write_text(text)
    return run_study(folder / "audit.yaml", folder / "out", overrides, debug=True)


def values(results, row):
    return results.runs.filter(row=row).drop("row", "seed")


def test_one_model_in_any_form_gets_the_same_scores_and_another_does_not(folder):
    results = audit(folder)
    assert results.status["status"].to_list() == ["done"] * 4
    assert "left × young" in results.runs["group"]
    ours = values(results, "Weights").filter(metric="tar")
    assert [values(results, row).filter(metric="tar").equals(ours) for row in results.rows] == [
        True,
        True,
        True,
        False,
    ]
    ends = (
        results.differences.filter(metric="fnmr", group="All").select("identity_low", "identity_high").rows()
    )
    assert ends[:2] == [(0, 0), (0, 0)] and 0 < ends[2][0] < ends[2][1]
    described = json.loads((folder / "out/audit/study.json").read_text())
    assert str(folder) not in json.dumps(described)
    assert results.study.rows[1].settings["model"].items() >= {"input_size": 32, "channels": "rgb"}.items()
    assert call("export", folder / "out/audit", "--format", "weights", "--row", "ONNX") == 2


def test_only_what_has_changed_is_scored_again_and_nothing_is_embedded_twice(folder, monkeypatch):
    before = audit(folder)
    shutil.copy(folder / "a.pt", folder / "b.pt")
    (folder / "audit.yaml").write_text(AUDIT.replace("a.onnx}", "a.onnx, channels: bgr}"))
    plan = plan_study(folder / "audit.yaml", folder / "out", {"seeds": [4, 5]}, probe=True)
    assert [(row["runs"], row["done"]) for row in plan.rows] == [(1, 1), (1, 0), (1, 1), (1, 1)]
    monkeypatch.setattr("orchestrator.worker.finished.embed_views", None)
    after = audit(folder, **{"eval.far": 0.2})
    assert set(after.status["status"]) == {"done"}
    assert values(after, "Other").equals(values(after, "Weights"))
    assert not values(after, "Weights").equals(values(before, "Weights"))


def test_embeddings_need_no_images_and_may_be_split(folder):
    def scored(table, model):
        data = f"data: {{source: {table}, group: age, split: [0, 0.5, 0.5]}}"
        return audit(
            folder, f"base: {{{data}, train: {{epochs: 0}}, eval: {{mirror: false}}, model: {model}}}"
        ).runs

    found = scored("labels.csv", "{embeddings: {source: a.npy}}")
    assert set(found["split"]) == {"validation", "test"}
    assert found.filter(metric="tar").equals(scored("faces.csv", "{weights: a.pt}").filter(metric="tar"))


def test_moving_a_line_of_the_labels_moves_the_rows_that_are_scored(folder):
    text = "base: {data: {source: faces.csv, group: age}, model: {embeddings: a.npy}}"
    before = audit(folder, text)
    tested = {before.runs.filter(split="test", metric="tar", group="All")["value"].item()}
    header, *lines = (folder / "faces.csv").read_text().splitlines()
    trained_on = open_splits(FileData(source=folder / "faces.csv", group="age"), False).train.row(0)
    (folder / "faces.csv").write_text(
        "\n".join([header, *lines[:trained_on], *lines[trained_on + 1 :], lines[trained_on]])
    )
    tested.add(audit(folder, text).runs.filter(split="test", metric="tar", group="All")["value"].item())
    assert len(tested) == 2


@pytest.mark.parametrize(
    ("base", "variant", "options", "size"),
    [
        ("model: {input_size: 16}", "train: {epochs: 0}", {}, None),
        ("model: {width: 4}", "train: {epochs: 0}", {"model.input_size": 16}, None),
        ("model: {input_size: 16}", "train.epochs: 0, model.input_size: 24", {}, 24),
        ("model: {input_size: 16}, train: {epochs: 0}", "", {}, 16),
    ],
)
def test_a_file_inherits_no_size_that_is_meant_for_training(folder, base, variant, options, size):
    variants = {"A": f"{{model.weights: a.onnx, {variant}}}", "B": "{train.epochs: 3}"}
    text = f"base: {{{base}, model.channels: bgr}}\nvariants: {{A: {variants['A']}, B: {variants['B']}}}"
    model = load_study(write_study(folder, text), options).lines[0].settings.model
    assert (model.name, model.input_size, model.channels) == ("checkpoint", size, "bgr")


def test_a_network_without_weights_is_untrained_for_each_seed_and_says_so(tmp_path):
    text = "seeds: [0, 1]\ngrid: {train.epochs: [1, 0]}\ntable: {columns: [tar, 'tar:untrained']}"
    runs = run_study(write_study(tmp_path, text), tmp_path / "out", debug=True).runs.filter(
        split="test", group="All"
    )
    scores = runs.filter(row="epochs=0", metric="tar")["value"].to_list()
    assert scores == runs.filter(row="epochs=1", metric="tar:untrained")["value"].to_list()
    assert "layers are random" in (tmp_path / "out/study/table.md").read_text()


def test_finished_rows_stand_beside_trained_ones_on_several_sets(folder):
    write_faces(folder / "more", seed=3)
    (folder / "pixels.py").write_text(PLUGIN)
    text = """
        seeds: [0, 1]
        plugins: [pixels.py]
        base:
          data: {sets: {own: {source: faces.csv, group: age}, more: more}}
          model: {name: small, input_size: 16}
        variants:
          Trained:
          Released: {model: {weights: a.onnx}, train: {epochs: 0}}
          Pixels: {model: {name: pixels}, train: {epochs: 0}}
    """
    results = run_study(write_study(folder, text), folder / "out", debug=True)
    assert results.status["row"].to_list() == ["Trained", "Trained", "Released", "Pixels"]
    assert set(results.status["status"]) == {"done"}
    for row in results.rows[1:]:
        assert {"tar", "own/tar", "more/tar"} <= set(results.differences.filter(row=row)["metric"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs: 0", "epochs: 2", "ONNX model can only be scored"),
        ("b.pt}", "b.pt}, train: {epochs: 1}", "no people to train on"),
        ("[side, age]", "[side, aeg]", 'Did you mean "age"'),
        ("faces.csv", "labels.csv", 'has no column "path"'),
        ("a.npy", "short.npy", "for each of the 320 images"),
        ("a.npy", "a.pt", "not a complete .npy"),
        ("embeddings: a.npy", "embeddings: {tset: a.npy}", 'Did you mean "test"'),
        ("b.pt}", "faces.csv}", "not a PyTorch checkpoint"),
        ("b.pt}", "b.pt, input_size: 64}", "does not fit small with an input size of 64"),
        ("b.pt}", "b.pt, dropout: 0.1}", "model.dropout would have no effect"),
        ("b.pt}", "b.pt}, method: {name: invreg}", "no effect: train.epochs is 0"),
        ("b.pt}", "b.pt}, train: {lr: 1}", "no effect: train.epochs is 0"),
        ("[side, age]", "[side, side]", "different ones to cross"),
    ],
)
def test_a_mistake_is_named_before_any_work(folder, capsys, old, new, message):
    np.save(folder / "short.npy", np.ones((3, 4)))
    (folder / "audit.yaml").write_text(AUDIT.replace(old, new))
    assert call("plan", folder / "audit.yaml", "--results", folder / "out") == 2
    assert message in capsys.readouterr().err
