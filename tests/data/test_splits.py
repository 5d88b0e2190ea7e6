from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from fairtrain.data.faceset import Attribute
from fairtrain.data.settings import FileData, GeneratedData
from fairtrain.data.splits import open_splits
from fairtrain.errors import InputError
from tests.data.layouts import WRITTEN, write_folder

TINY = {"identities": 24, "images": 4, "test_identities": 4, "test_images": 4}


@pytest.fixture(scope="module")
def grouped(tmp_path_factory):
    people = [
        f"{group}/{group}{n}" for group, count in {"a": 20, "b": 10, "c": 1}.items() for n in range(count)
    ]
    return write_folder(tmp_path_factory.mktemp("grouped"), people)


def people_by_group(faces):
    return {value: people for name, value, people, _ in faces.counts() if name == faces.group}


def test_identities_are_split_within_each_group(grouped):
    splits = open_splits(FileData(source=grouped), selects=False)
    parts = splits.train, splits.validation, splits.test
    assert [*map(people_by_group, parts)] == [{"a": 12, "b": 6, "c": 1}, {"a": 4, "b": 2}, {"a": 4, "b": 2}]
    assert len({person for part in parts for person in part.identities}) == 31
    for part in parts:
        assert all(
            f"/{part.identities[label]}/" in part.images.name(part.row(i))
            for i, label in enumerate(part.labels)
        )
    assert any('"c" has too few people' in note for note in splits.test.notes)
    assert splits.overlap(["validation", "test"]) == []
    assert open_splits(FileData(source=grouped), selects=True).test.fingerprint == splits.test.fingerprint
    assert (
        open_splits(FileData(source=grouped, split_seed=1), False).test.identities != splits.test.identities
    )


def test_with_a_separate_test_set_people_are_held_out_only_to_select(grouped):
    settings = FileData(source=grouped, test=WRITTEN / "im2rec")
    whole, selecting = open_splits(settings, selects=False), open_splits(settings, selects=True)
    assert (len(whole.train.identities), whole.validation) == (31, None)
    assert (len(selecting.train.identities), len(selecting.validation.identities)) == (25, 6)
    capped = open_splits(FileData(source=grouped, test=WRITTEN / "im2rec", max_held_out=3), selects=True)
    assert len(capped.validation.identities) == 3


def test_the_group_may_be_the_test_sets_alone():
    splits = open_splits(
        FileData(source=WRITTEN / "im2rec", test=WRITTEN / "bupt_style", group="race"), False
    )
    assert (splits.train.group, splits.test.group) == (None, "race")
    with pytest.raises(InputError, match='Did you mean "race"'):
        _ = open_splits(FileData(source=WRITTEN / "bupt_style", group="rase"), False).train


def test_equal_groups_draws_as_many_as_the_smallest_has(tmp_path):
    write_folder(tmp_path, ["a/1", "a/2", "a/3", "a/4", "b/5", "b/6"])
    settings = GeneratedData(sets={"tones": {"source": tmp_path, "equal_groups": True}})
    assert people_by_group(open_splits(settings, False).named("tones")) == {"a": 2, "b": 2}


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        ("bin/py3_bytes.bin", "train", "cannot be trained on"),
        ("colour", "train", "leaves 0 for validation"),
        ("im2rec", "kids", "data.sets"),
    ],
)
def test_sets_that_cannot_be_had_are_explained(source, name, message):
    with pytest.raises(InputError, match=message):
        open_splits(FileData(source=WRITTEN / source), False).named(name)


def test_the_majority_vote_ignores_unknowns_and_gives_ties_to_the_first_name():
    faces = open_splits(GeneratedData(**TINY), False).train.subset(range(16))
    values = [*"bbba", *"baab", "", "", "", "b", "", "", "", ""]
    assert replace(faces, attributes={"x": Attribute.of(values)}).votes("x").winners.tolist() == [1, 0, 1, -1]


def test_settings_round_trip_and_name_their_mistakes(grouped):
    sets = {"rfw": str(grouped), "children": "generated", "masked": {"far": 0.01}}
    for settings in (GeneratedData(sets=sets), FileData(source=grouped, test=str(grouped), sets=sets)):
        for mode in ("python", "json"):
            assert type(settings).model_validate(settings.model_dump(mode=mode)) == settings
        assert settings.set_settings("masked").far == 0.01
    for wrong, where in [
        ({"x": {"source": grouped, "fra": 1}}, ("sets", "x", "fra")),
        ({"test": grouped}, ("sets",)),
    ]:
        with pytest.raises(ValidationError) as caught:
            GeneratedData(sets=wrong)
        assert [error["loc"] for error in caught.value.errors()] == [where]
    with pytest.raises(ValidationError, match="add up to 1"):
        FileData(source=grouped, split=(0.5, 0.2, 0.2))


@pytest.mark.parametrize(
    ("population", "sizes"),
    [
        ("skewed", [70, 10, 10, 10]),
        ("balanced", [25] * 4),
        ("world", [38, 31, 18, 13]),
        ("six_groups", [50, *[10] * 5]),
    ],
)
def test_generated_training_follows_the_population_and_tests_are_balanced(population, sizes):
    splits = open_splits(GeneratedData(**TINY | {"identities": 100}, population=population), False)
    assert list(people_by_group(splits.train).values()) == sizes
    assert list(people_by_group(splits.test).values()) == [4] * len(sizes)
    assert np.bincount(splits.train.identity_attribute("gender").codes).tolist() == [50, 50]


def test_generated_sets_share_no_one_and_list_sound_pairs():
    splits, names = (
        open_splits(GeneratedData(**TINY), False),
        ["validation", "test", "children", "masked", "skin_tones"],
    )
    assert splits.overlap(names) == []
    assert len({splits.named(name).fingerprint for name in names}) == 5
    for faces in map(splits.named, names):
        pairs, groups = faces.pairs, faces.attributes[faces.group].codes
        assert np.array_equal(pairs.same, faces.labels[pairs.first] == faces.labels[pairs.second])
        assert (pairs.first != pairs.second).all()
        assert np.array_equal(groups[pairs.second], pairs.group.codes)
        assert (pairs.same[pairs.group.codes == 0].reshape(10, -1).mean(1) == 0.5).all()
    assert splits.named("masked").attributes["masked"].codes.tolist() == [0, 1] * 32
    assert len(people_by_group(splits.named("skin_tones"))) == 6


def test_generated_faces_are_fixed():
    """Results on generated faces are comparable only while this holds. It must hold on every machine."""
    train = open_splits(GeneratedData(**TINY), False).train
    assert train.fingerprint == "1204a736d5b1b8757720f985821084e0"
    assert np.array_equal(train.read([5], 48)[0], train.read(range(40), 48)[5])
    assert open_splits(GeneratedData(**TINY, seed=1), False).train.fingerprint != train.fingerprint
