import numpy as np
import pytest

from fairtrain.data.settings import FileData
from fairtrain.data.splits import open_splits
from tests.data.layouts import WRITTEN, put, write_insightface, write_manifest

UNCAPPED = {"max_held_out_images": None, "min_held_out": 0, "overlap": "keep"}
PARTS = ("train", "validation", "test")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """12,000 people, of whom 50 are in a small group and every hundredth has 30 images."""
    folder = tmp_path_factory.mktemp("large")
    labels = np.repeat(np.arange(12_000), np.where(np.arange(12_000) % 100, 1, 30)).tolist()
    write_insightface(folder, [b"P5 2 2 255 " + n.to_bytes(4, "big") for n in range(len(labels))], labels)
    table = "identity,race\n" + "".join(f"{n},{'small' if n < 50 else 'big'}\n" for n in range(12_000))
    return {"source": folder, "attributes": put(folder / "races.csv", table)}


def people(faces):
    return {value: count for _, value, count, _ in faces.counts()}


def test_held_out_people_are_capped_and_a_small_group_is_spared(large):
    splits = open_splits(FileData(**large), False)
    assert people(splits.test) == {"big": 1990, "small": 10}
    assert people(splits.validation) == {"big": 1989, "small": 10}
    assert people(splits.train) == {"big": 7971, "small": 30}
    assert len({person for name in PARTS for person in splits.named(name).identities}) == 12_000
    assert people(open_splits(FileData(**large, max_held_out=30), False).test) == {"big": 20, "small": 10}


def test_held_out_images_are_capped_by_a_seeded_draw(large):
    splits = open_splits(FileData(**large), False)
    assert [np.bincount(splits.named(name).labels).max() for name in PARTS] == [30, 10, 10]
    assert open_splits(FileData(**large), True).test.fingerprint == splits.test.fingerprint
    kept = splits.test.rows[splits.test.labels == np.bincount(splits.test.labels).argmax()]
    assert np.ptp(kept) > 9
    assert "at most 10 images" in " ".join(splits.test.notes)


def test_without_caps_the_split_is_that_of_version_0_1(large):
    alone = open_splits(FileData(**large, **UNCAPPED, max_held_out=10_000_000), True)
    assert [alone.named(name).fingerprint for name in PARTS] == [
        "0d6fa35614a25cadd5dc09bf6dc8dafa",
        "13a10d6576ced1b75731c161b5661ad0",
        "7d03dabe3cff203d854a68dad991e49a",
    ]
    beside = open_splits(FileData(**large, **UNCAPPED, test=WRITTEN / "im2rec"), True)
    assert [beside.named(name).fingerprint for name in PARTS[:2]] == [
        "f34563f454d111c480173e43bbb5c7ef",
        "fbf042551ea7ee7f28615c919c99a873",
    ]


@pytest.mark.parametrize(("images", "dominates"), [(3, False), (20, True)])
def test_a_given_set_is_scored_whole_and_says_when_a_few_dominate(images, dominates, tmp_path):
    rows = ["Star,a"] * images + [f"p{n},{'ab'[n % 2]}" for n in range(20)] * 2
    test = write_manifest(tmp_path / "test.csv", rows, "identity,group")
    faces = open_splits(FileData(source=WRITTEN / "im2rec", test=test), False).test
    assert len(faces) == len(rows)
    assert ("dominate" in " ".join(faces.notes)) == dominates
    assert ('95% from 1 of the 11 in "a".' in " ".join(faces.notes)) == dominates
