"""Identities and groups, read in the same way from manifests, attribute tables and label files."""

import csv

import numpy as np
import pytest

from fairtrain.data.inspection import describe
from fairtrain.data.sources import open_faces
from fairtrain.data.tables import read_table, write_table
from fairtrain.errors import InputError
from fairtrain.evaluation.files import score_embeddings
from fairtrain.methods.invreg.records import makeup
from tests.data.layouts import put, write_folder, write_manifest

ROWS = [f"{name},{race}" for name, race in [("Zoë Li", "East Asian"), ("7", "East Asian")] for _ in "abc"]
ROWS += [f"{name},Black" for name in ("Al", "Bo") for _ in "abc"]


@pytest.fixture(params=["manifest", "labels"])
def read(request, tmp_path):
    """The number of people and the groups that rows of `identity,race` come to."""

    def manifest(rows):
        faces = open_faces(write_manifest(tmp_path / "list.csv", rows, "identity,race"))
        return len(faces.identities), set(faces.attribute("race").names)

    def labels(rows):
        np.save(tmp_path / "e.npy", np.random.default_rng(0).normal(size=(len(rows), 8)))
        table = put(tmp_path / "list.csv", "\n".join(["identity,race", *rows]))
        found = score_embeddings(tmp_path / "e.npy", table, None, 0.2, None, "cpu").as_json()
        return found["identities"], set(found["atpr"]) - {"All"}

    return {"manifest": manifest, "labels": labels}[request.param]


@pytest.mark.parametrize(
    "row",
    [
        "Zoë\xa0Li,East\xa0Asian",
        "Zoë  Li,East  Asian",
        "Zoë Li\u200b,\ufeffEast Asian",
        "Zoe\u0308 Li,Ｅast Asian",
        "7.0,East Asian",
        *(f"7,{gap}" for gap in ("", "N/A", "#N/A", "#REF!", "NaN", "null", "?", "Unknown", "<NA>")),
    ],
)
def test_spellings_that_look_alike_are_one_and_gaps_are_no_group(read, row):
    assert read([*ROWS, row]) == (4, {"East Asian", "Black"})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        *((row, "spell them alike") for row in ("zoë li,", "Zoë_Li,", "7,east asian", "7,East-Asian")),
        *((f"Cy,{gap}", "leave it empty") for gap in ("NA", "None", "-")),
        *((f"{gap},Black", "mark a gap") for gap in ("NA", "nan", "null", "None", "?", "-", "unknown")),
    ],
)
def test_doubtful_values_are_refused_with_their_line(read, row, message):
    with pytest.raises(InputError, match=rf"list\.csv, line 14: .*{message}"):
        read([*ROWS, row])


def test_a_doubtful_value_matters_only_in_a_group(tmp_path):
    path = write_manifest(tmp_path / "list.csv", ["a,none,train", "b,sun,test"], "identity,glasses,part")
    assert open_faces(path).attribute("glasses").names == ("none", "sun")
    with pytest.raises(InputError, match="line 2: glasses"):
        open_faces(path).identity_attribute("glasses")
    with pytest.raises(InputError, match="holds splits"):
        open_faces(path, "part")


def test_an_attribute_table_finds_people_under_any_spelling(tmp_path):
    faces, table = write_folder(tmp_path / "faces", ["7", "Ann_Lee"]), "identity,race\n7.0,b\nann\xa0lee,a\n"
    found = open_faces(faces, attributes=put(tmp_path / "races.csv", table))
    assert found.identity_attribute("race").codes.tolist() == [1, 0]
    for row, message in [("ANN LEE,b", "other values on line 3"), ("Bo,A", "alike"), ("Bo,NA", "gap")]:
        with pytest.raises(InputError, match=f"line 4: .*{message}"):
            open_faces(faces, attributes=put(tmp_path / "races.csv", table + row))


def posed(people, images, profiles):
    """Rows in which the first `profiles` people have one profile."""
    return [
        f"p{person},{'profile' if image == 0 and person < profiles else 'frontal'}"
        for person in range(people)
        for image in range(images)
    ]


@pytest.mark.parametrize("rows", [posed(6, 3, 6), posed(6, 20, 6), posed(40, 4, 3)], ids=range(3))
def test_an_attribute_that_varies_within_people_is_no_group(read, rows):
    with pytest.raises(InputError, match=r"list\.csv.*varies within a person"):
        read(rows)


def test_images_count_under_their_own_value(tmp_path):
    faces = open_faces(write_manifest(tmp_path / "list.csv", posed(6, 3, 4), "identity,pose"))
    assert faces.counts() == [("pose", "frontal", 6, 14), ("pose", "profile", 4, 4)]
    assert describe(faces).attributes["pose"]["profile"] == {"identities": 4, "images": 4}
    assert makeup(np.arange(6) % 2, 2, faces) == {}
    with pytest.raises(InputError, match="varies within a person"):
        faces.identity_attribute("pose")


def test_a_few_slips_are_outvoted(tmp_path):
    rows = [f"p{person},{'ab'[person % 2]}" for person in range(20) for _ in range(4)]
    faces = open_faces(
        write_manifest(tmp_path / "list.csv", [*rows, "p0,b", "p2,b", "p4,b"], "identity,race")
    )
    assert faces.counts() == [("race", "a", 10, 40), ("race", "b", 10, 43)]
    assert "3 of the identities have several groups" in " ".join(faces.notes)


def test_only_shared_values_are_categories(tmp_path):
    rows = [
        f"p{n},g{n},{'ab'[n % 2]},Ann {n},Lee,{image}.jpg,/home/ann/{n % 2},https://example.org/"
        for n in range(6)
        for image in range(2)
    ]
    header = "identity,group,gender,who,surname,original,batch,origin"
    faces = open_faces(write_manifest(tmp_path / "list.csv", rows, header))
    assert faces.categories() == ["group", "gender"]
    assert list(makeup(np.arange(6) % 2, 2, faces)) == ["group", "gender", "group × gender"]


def test_no_written_cell_is_a_formula(tmp_path):
    cells = ["=1", "+1", "-1", "@a", " =1", "\t=1", "\r=1", "\n+1", "＝1", "'=1", "'a", "a=1"]
    write_table(path := tmp_path / "out.csv", {"=name": cells, "again": cells})
    with path.open(encoding="utf-8", newline="") as file:
        assert {cell[0] for row in csv.reader(file) for cell in row} == {"'", "a"}
    assert read_table(path)["again"] == [cell.strip() for cell in cells]
