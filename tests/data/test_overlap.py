import re
import shutil

import pytest

from fairtrain.data.settings import FileData
from fairtrain.data.splits import open_splits
from fairtrain.errors import InputError
from tests.data.layouts import WRITTEN, picture, put, write_folder, write_insightface, write_manifest

NAMES = [
    f"{given} {family}" for given in ("Ann", "Bo", "Cy", "Di", "Ed") for family in ("Lee", "Roy", "Wu", "Ito")
]
PARTS = ("train", "validation", "test")


@pytest.fixture
def people(tmp_path):
    return lambda name, identities: write_manifest(tmp_path / f"{name}.csv", [*identities] * 2)


def splits(selects=True, **settings):
    return open_splits(FileData(**settings), selects)


@pytest.mark.parametrize("place", ["test", "sets"])
@pytest.mark.parametrize("route", ["folder", "renamed copy", "name"])
@pytest.mark.parametrize("overlap", ["remove", "keep"])
def test_selecting_on_test_people_is_refused(people, route, place, overlap, tmp_path):
    test = validation = write_folder(tmp_path / "scored", ["Flo Ng", "Gus Ng"])
    if route == "renamed copy":
        validation = tmp_path / "copy"
        for old, new in [("Flo Ng", "x"), ("Gus Ng", "y")]:
            shutil.copytree(test / old, validation / new)
    elif route == "name":
        validation = people("others", ["flo_ng", "Hal"])
    settings = {"source": people("all", NAMES), "validation": validation, "overlap": overlap}
    settings[place] = test if place == "test" else {"more": test}
    with pytest.raises(InputError, match="would select on its test people"):
        splits(**settings).overlap(["train"])
    assert len(splits(False, **settings).validation.identities) == 2


@pytest.mark.parametrize("place", ["validation", "test", "sets"])
def test_people_of_a_given_set_are_left_out_before_splitting(people, place, tmp_path):
    source, given = people("all", NAMES), people("given", ["ANN\xa0LEE", "renamed", "new"])
    shutil.copy(tmp_path / "all/1.png", tmp_path / "given/1.png")
    found = splits(source=source, **{place: {"more": given} if place == "sets" else given})
    cut = [found.named(name) for name in PARTS if name != place]
    assert sorted(person for part in cut for person in part.identities) == sorted(NAMES[2:])
    assert all("2 of the 20 identities" in " ".join(part.notes) for part in cut)
    assert found.overlap(PARTS) == []


def test_a_source_that_is_its_own_test_set_is_refused(people):
    source = people("all", NAMES)
    with pytest.raises(InputError, match=r"20 of the 20 identities.*too few.*data\.overlap"):
        _ = splits(source=source, test=source).train


def test_a_protocol_may_keep_its_overlap_in_training_but_not_in_selection(people):
    settings = {"source": people("all", NAMES), "test": people("given", NAMES[:8]), "overlap": "keep"}
    kept = splits(False, **settings)
    assert len(kept.train.identities) == 20
    (sentence,) = kept.overlap(PARTS)
    assert sentence.startswith("8 training identities") and "were kept" in sentence
    validation = splits(**settings, split=(0.5, 0.5, 0)).validation
    assert set(validation.identities).isdisjoint(NAMES[:8])
    assert len(validation.identities) < 10


def test_equal_numbers_need_a_choice(people):
    settings = {"source": people("all", range(10)), "test": people("given", ["1.0", "002", "77"])}
    with pytest.raises(InputError, match=r"data\.numbered_identities"):
        _ = splits(False, **settings).train
    for choice, left in [("same", 8), ("different", 10)]:
        assert len(splits(False, **settings, numbered_identities=choice).train.identities) == left


def test_numbers_need_no_choice_where_images_tell_or_they_are_positions(people, tmp_path):
    source = write_folder(tmp_path / "all", "012345")
    for person in "01":
        shutil.copytree(source / person, tmp_path / "copy" / person)
    assert splits(False, source=source, test=tmp_path / "copy").train.identities == tuple("2345")
    images = [(source / "5/5_0001.jpg").read_bytes(), *map(picture, range(900, 903))]
    records = write_insightface(tmp_path / "records", images, [0, 1, 2, 3])
    assert splits(False, source=records, test=source).train.identities == tuple("123")


def test_a_namesake_in_two_groups_is_still_found(people, tmp_path):
    source = write_folder(tmp_path / "all", ["old/Al", "young/Al", "old/Bo", "young/Cy"])
    assert splits(False, source=source, test=people("given", ["Al"])).train.identities == (
        "old/Bo",
        "young/Cy",
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_image_is_on_both_sides_of_a_split(people, seed, tmp_path):
    source = people("all", [f"p{n}" for n in range(60)])
    for person in range(0, 12, 2):
        shutil.copy(tmp_path / f"all/{person}.png", tmp_path / f"all/{person + 1}.png")
    found = splits(source=source, split_seed=seed)
    hashes = [set(found.named(name).hashes.tolist()) for name in PARTS]
    assert sum(map(len, hashes)) == len(set.union(*hashes))
    assert len(found.train.identities) == 36


def test_notes_name_no_path_file_or_person(tmp_path):
    source = write_folder(
        tmp_path / "secret", [f"old/{name}" for name in NAMES] + ["young/Ann Lee"], images=11
    )
    for stray in ("old/Bo Lee/Bo.txt", "Cy.jpg"):
        put(source / stray, picture(0))
    (source / "old/Flo Ng").mkdir()
    given = write_folder(tmp_path / "secret_too", ["Ann_Wu", "Gus"], size=(20, 20))
    table = "identity,tone,label_source\n" + "".join(f"{n},a,by /secret/m.pt\n" for n in ("Ann_Wu", "Gus"))
    sets = {
        "bupt": WRITTEN / "bupt_style",
        "listed": {
            "source": given,
            "attributes": put(tmp_path / "secret.csv", table),
            "pairs": put(tmp_path / "secret.txt", "Our secret list of faces\nGus 1 2"),
            "group": "tone",
            "equal_groups": True,
        },
    }
    notes, names = set(), [*PARTS, *sets]
    for overlap in ("remove", "keep"):
        found = splits(source=source, sets=sets, overlap=overlap)
        notes.update(found.overlap(names), *(found.named(name).notes for name in names))
    assert len(notes) >= 12
    assert not re.findall(r"secret|/|\.(?:jpg|txt|csv|lst|rec)|Ann|Bo\b|Cy|Flo|Gus", " ".join(notes))
