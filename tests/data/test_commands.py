import json

import numpy as np
import pytest
import torch

from fairtrain.data.sources import open_faces
from fairtrain.errors import InputError
from orchestrator.cli.data import annotate, inspect
from tests.data.layouts import WRITTEN, picture, put, write_folder


def test_inspect_prints_json_alone(capsys):
    inspect(WRITTEN / "bupt_style", json=True)
    found = json.loads(capsys.readouterr().out)
    assert (found["images"], found["identities"], found["sizes"]) == (32, 8, {"112x112": 32})
    assert found["groups"] == dict.fromkeys(["African", "Asian", "Caucasian", "Indian"], 2)
    assert found["attributes"]["race"]["Asian"] == {"identities": 2, "images": 8}
    assert found["problems"] == []


def test_inspect_lists_problems_and_keeps_names_as_text(tmp_path, capsys):
    write_folder(tmp_path, ["[red]/a", "[red]/b"])
    put(tmp_path / "other/c/copy.jpg", (tmp_path / "[red]/a/a_0001.jpg").read_bytes())
    put(tmp_path / "[red]/b/cut.jpg", picture(0)[:1000])
    with pytest.raises(InputError, match=r"cut\.jpg"):
        inspect(tmp_path)
    printed = capsys.readouterr().out
    for part in (
        "6 images, 3 identities",
        " [red] ",
        "single image: 1",
        "another identity: 1",
        '"other" has one',
    ):
        assert part in printed


@pytest.fixture
def colours(tmp_path):
    red, _, green, _, blue, _ = map(open_faces(WRITTEN / "colour").images.encoded, range(6))
    for person, images in {"=1+1": [red, blue, red], "b": [green, blue, blue], "tie": [red, green]}.items():
        for number, image in enumerate(images):
            put(tmp_path / f"faces/{person}/{number}.jpg", image)
    return tmp_path / "faces"


def save_classifier(path):
    """Scores each colour by its mean."""
    if path.suffix == ".py":
        put(path, "def classify(images):\n    return images.mean((2, 3))\n")
    elif path.suffix == ".onnx":
        from onnx import parser, save

        graph = "g (float[N,3,112,112] x) => (float[N,3] y) { y = ReduceMean<axes=[2,3], keepdims=0>(x) }"
        save(parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> {graph}'), path)
    else:
        network = torch.nn.Sequential(torch.nn.AvgPool2d(112), torch.nn.Flatten())
        torch.jit.trace(network, torch.zeros(2, 3, 112, 112)).save(path)
    return path


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("suffix", [".py", ".onnx", ".pt"])
def test_annotate_writes_a_model_labelled_table_that_reads_back(colours, suffix, tmp_path):
    output, model = tmp_path / "hues.csv", save_classifier(tmp_path / f"model{suffix}")
    annotate(colours, classifier=model, attribute="hue", classes="red, green, blue", output=output)
    assert output.read_text().splitlines()[1].startswith("'=1+1,red,")
    faces = open_faces(colours, "hue", attributes=output)
    hue = faces.identity_attribute("hue")
    assert np.array(hue.names)[hue.codes].tolist() == ["red", "blue", "green"]
    assert list(faces.attributes) == ["hue"]
    assert "model-labelled" in faces.notes[0]


def test_annotate_explains_what_it_cannot_do(colours, tmp_path):
    good = {"classifier": save_classifier(tmp_path / "model.py"), "attribute": "hue", "classes": "r,g,b"}
    for wrong, message in [
        ({"classes": "a,b"}, r"shape \(8, 3\)"),
        ({"classifier": put(tmp_path / "empty.pt", "")}, "Cannot load the classifier"),
        ({"attribute": "Path"}, "cannot name"),
        ({"output": good["classifier"]}, "already exists"),
    ]:
        with pytest.raises(InputError, match=message):
            annotate(colours, **good | {"output": tmp_path / "out.csv"} | wrong)
    assert not (tmp_path / "out.csv").exists()
