import json

import numpy as np
import pytest
from PIL import Image

from fairtrain.errors import InputError
from fairtrain.models import build_model
from fairtrain.models.export import export_state_dict
from fairtrain.registry import MODELS
from orchestrator.cli.evaluate import evaluate

ROWS = [(f"{person:03}", "[red]é" if person % 2 else "y") for person in range(36) for _ in range(3)]


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "e.npy", np.random.default_rng(0).normal(size=(len(ROWS), 8)))
    (tmp_path / "l.csv").write_text("identity,group\n" + "".join(f"{a},{b}\n" for a, b in ROWS), "utf-8")
    return {"embeddings": tmp_path / "e.npy", "labels": tmp_path / "l.csv"}


@pytest.fixture
def run(capsys):
    def run(**options):
        evaluate(**options, json=True)
        return json.loads(capsys.readouterr().out)

    return run


def test_labels_as_a_spreadsheet_saves_them_give_the_same_result(files, run):
    want = run(**files, fpr=0.1)
    text = "Our labels\r\n\r\nSkin Tone; Identity\r\n" + "".join(f"{b};{a}\r\n" for a, b in ROWS)
    files["labels"].write_text(text, "utf-8-sig")
    assert run(**files, fpr=0.1, group="skin tone") == want
    ungrouped = run(**files, fpr=0.1)
    assert ungrouped["atpr"] == {"All": want["atpr_all"]} and "--group: skin_tone" in ungrouped["notes"][0]


def test_an_identity_in_two_groups_is_noted(files, run):
    files["labels"].write_text(files["labels"].read_text("utf-8").replace("000,y", "000,z", 1), "utf-8")
    assert "1 of the identities have several groups" in run(**files)["notes"][0]


def test_groups_named_like_summaries_each_have_their_own_key(files, run):
    names = ["All", "All (group)", "All (group) (group)", "Std", "avg", "each"]
    lines = [f"{person},{names[int(person) % 6]}\n" for person, _ in ROWS]
    files["labels"].write_text("identity,group\n" + "".join(lines))
    found = run(**files, fpr=0.1, far=0.1)
    assert all(len(found[key]) == 6 and "All" not in found[key] for key in ("tar", "afpr", "intra_mean"))
    assert len(set(found["intra_mean"].values())) == 6


def test_equal_embeddings_give_no_number_that_looks_fair(files, run, capsys):
    np.save(files["embeddings"], np.ones((len(ROWS), 8)))
    found = run(**files, fpr=0.1, far=0.1)
    assert [found[key] for key in ("ifpr_std", "fpr_ratio", "tar_std", "afpr_std", "far_all")] == [None] * 5
    assert "achieved_fpr" not in found and set(found["intra_mean"].values()) == {None}
    evaluate(**files)
    assert "have collapsed" in capsys.readouterr().out


def test_the_table_shows_names_as_they_are_with_intervals_and_notes(files, capsys):
    evaluate(**files, fpr=0.1, far=1e-4)
    output = capsys.readouterr().out
    assert all(text in output for text in ("[red]é", " to ", "Too few impostor pairs"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: np.save(path, np.load(path)[1:]), r"e.npy has 107 rows but .*l.csv has 108"),
        (lambda path: np.save(path, np.load(path) * np.arange(108)[:, None]), r"e.npy: Row 0 .* only zeros"),
        (lambda path: np.save(path, np.load(path) * np.nan), r"e.npy: Row 0 .* NaN"),
        (lambda path: np.save(path, np.array([{}])), "not a complete .npy"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "not a complete .npy"),
        (lambda path: path.write_bytes(b""), "not a complete .npy"),
        (lambda path: path.unlink(), "Cannot read"),
    ],
)
def test_bad_embedding_files_are_named(files, spoil, message):
    spoil(files["embeddings"])
    with pytest.raises(InputError, match=message):
        evaluate(**files)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fpr": 5}, "below 1"),
        ({"device": "gpu"}, "no device"),
        ({"group": "grup"}, "Did you mean"),
        ({"labels": None}, "either"),
    ],
)
def test_bad_options_are_refused(files, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(**files | options)


def test_a_checkpoint_is_scored_on_a_folder(tmp_path, run):
    random = np.random.default_rng(0)
    for person in range(6):
        folder = tmp_path / "faces" / "xy"[person % 2] / f"person{person}"
        folder.mkdir(parents=True)
        face = random.integers(200, size=(32, 32, 3), dtype=np.uint8)
        for image in range(2):
            Image.fromarray(face + image).save(folder / f"{image}.png")
    export_state_dict(build_model(MODELS.settings("small")), tmp_path / "model.pt")
    found = run(checkpoint=tmp_path / "model.pt", data=tmp_path / "faces", far=0.1)
    assert found["tar"] == found["atpr"] == {"x": 1, "y": 1}
    assert (found["images"], found["identities"]) == (12, 6)
