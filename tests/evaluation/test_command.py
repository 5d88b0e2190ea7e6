import json

import numpy as np
import pytest
from PIL import Image

from fairtrain.errors import InputError
from fairtrain.models import build_model
from fairtrain.models.export import export_state_dict
from fairtrain.registry import MODELS
from orchestrator.cli.app import execute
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


def test_the_threshold_of_a_rate_gives_the_same_rates_when_it_is_given(files, run):
    np.save(
        files["embeddings"], np.load(files["embeddings"]) + np.load(files["embeddings"])[::3].repeat(3, 0)
    )
    at_rate = run(**files, fpr=0.05)
    given = run(**files, threshold=at_rate["threshold"])
    for key in ("fmr", "fnmr", "false_matches", "fdr", "inequity_rate", "garbe", "eer", "afpr", "fmr_matrix"):
        assert given[key] == at_rate[key] and given[key] is not None
    assert given["fpr"] is None and given["fmr_all"] == given["achieved_fpr"] == pytest.approx(0.05, abs=2e-4)
    assert given["fmr"]["y"] == given["false_matches"]["y"] / given["pairs"]["y"]["impostor"]
    gap = given["group_differences"][0]
    assert (
        gap["low"]
        < gap["difference"]
        == given["fmr"][gap["group"]] - given["fmr"][gap["other"]]
        < gap["high"]
    )


@pytest.mark.parametrize("group", ["sex, Age", ["sex", "age"]])
def test_columns_are_crossed(files, run, group):
    lines = [
        f"{person},{'fm'[int(person) % 2]},{['old', 'young', ''][int(person) % 3]}\n" for person, _ in ROWS
    ]
    files["labels"].write_text("identity,sex,age\n" + "".join(lines))
    found = run(**files, group=group, fpr=0.01)
    assert list(found["fmr"]) == ["f × old", "f × young", "m × old", "m × young"]
    cell = found["fmr_matrix"]["f × old"]["m × old"]
    assert cell["fmr"] is None and cell["at_most"] > cell["false_matches"] / cell["impostor_pairs"]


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
        ({"channels": "bgr"}, "with --checkpoint"),
        ({"threshold": 0.3, "fpr": 0.1}, "not both"),
        ({"threshold": 30}, "is a cosine"),
        ({"alpha": -1}, "from 0 to 1"),
    ],
)
def test_bad_options_are_refused(files, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(**files | options)


def test_a_checkpoint_is_scored_on_a_folder(tmp_path, run, capsys):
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
    assert (found["input_size"], found["channels"], found["pixel_range"]) == (32, "rgb", [-1, 1])
    command = ["evaluate", "--checkpoint", str(tmp_path / "model.pt"), "--data", str(tmp_path / "faces")]
    assert execute([*command, "--json", "--channels", "bgr", "--pixel-range", "-2", "2"]) == 0
    other = json.loads(capsys.readouterr().out)
    assert (other["channels"], other["pixel_range"]) == ("bgr", [-2, 2])
    assert other["threshold"] != found["threshold"]
    assert execute([*command, "--threshold", "-0.5"]) == 0
    assert "pixel range: -1 to 1" in capsys.readouterr().out
