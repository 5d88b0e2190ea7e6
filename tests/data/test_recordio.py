import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairtrain.data.sources import open_faces
from fairtrain.errors import InputError
from tests.data.layouts import MAGIC, WRITTEN, picture, put, write_insightface, write_records

SAMPLES = sorted(path.parent.name for path in WRITTEN.glob("*/train.rec"))
TINY = picture(0, (2, 2), "PNG")
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def content(faces):
    return [(faces.images.encoded(row), faces.identities[label]) for row, label in enumerate(faces.labels)]


def copy(name, tmp_path):
    return shutil.copytree(WRITTEN / name, tmp_path / name)


@pytest.mark.parametrize("with_idx", [True, False])
@pytest.mark.parametrize("name", SAMPLES)
def test_samples_read_as_mxnet_reads_them(name, with_idx, tmp_path):
    folder = copy(name, tmp_path)
    if not with_idx:
        (folder / "train.idx").unlink(missing_ok=True)
    before = sorted(folder.iterdir())
    expected, faces = json.loads((folder / "expected.json").read_text()), open_faces(folder)
    assert (len(faces), len(faces.identities)) == (expected["images"], expected["identities"])
    assert faces.images.keys.tolist() == expected["keys"]
    assert faces.labels.dtype == np.int64
    assert faces.labels.tolist() == expected["dense_labels"]
    assert [int(name) for _, name in content(faces)] == expected["labels"]
    assert [hashlib.sha256(data).hexdigest()[:16] for data, _ in content(faces)] == expected[
        "image_sha256_16"
    ]
    assert faces.read(range(len(faces)), 112).mean((1, 2)) == pytest.approx(
        np.array(expected["mean_rgb"]), abs=2
    )
    assert sorted(folder.iterdir()) == before


def test_the_fingerprint_is_of_content_and_not_of_packing():
    names = ("header_array_labels", "header_scalar_labels", "no_idx", "split_identity")
    usual, scalar, unlisted, reordered = (open_faces(WRITTEN / name).fingerprint for name in names)
    assert usual == scalar == unlisted != reordered


@pytest.mark.parametrize("with_idx", [True, False])
def test_half_a_file_is_called_incomplete(with_idx, tmp_path):
    folder = copy("header_array_labels", tmp_path)
    data = (folder / "train.rec").read_bytes()
    put(folder / "train.rec", data[: len(data) // 2])
    if not with_idx:
        (folder / "train.idx").unlink()
    with pytest.raises(InputError, match=r"train\.rec.* incomplete"):
        open_faces(folder)


@pytest.mark.parametrize("with_idx", [True, False])
def test_a_cut_between_records_is_noticed(with_idx, tmp_path):
    folder = copy("header_array_labels", tmp_path)
    offset = np.loadtxt(folder / "train.idx", int)[16, 1]
    put(folder / "train.rec", (folder / "train.rec").read_bytes()[:offset])
    if not with_idx:
        (folder / "train.idx").unlink()
    with pytest.raises(InputError, match=r"train\.rec.* incomplete"):
        open_faces(folder)


@pytest.mark.parametrize("last", [2**24, 2**24 + 2, 2**25 + 1, 2**25 + 2])
def test_keys_beyond_float32_lose_no_image_and_gain_none(last, tmp_path):
    images = [(key, [key % 2, 1], TINY) for key in range(last - 5, last + 1)]
    runs = [(last + n, [last - 5, last + 1]) for n in (1, 2, 3)]
    faces = open_faces(write_records(tmp_path, [*images, (0, [last + 1, last + 4]), *runs]))
    assert faces.images.keys.tolist() == [key for key, _, _ in images]
    assert faces.labels.tolist() == [key % 2 for key, _, _ in images]


def test_records_without_ids_keep_the_order_of_the_file(tmp_path):
    write_records(tmp_path, [(0, [5, 1], TINY), (0, [3, 1], TINY), (0, [3, 5]), (0, [1, 2]), (0, [2, 3])])
    (tmp_path / "train.idx").unlink()
    assert [name for _, name in content(open_faces(tmp_path))] == ["5", "3"]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([(1, 0, TINY), (2, 0.5, TINY)], "record 2: its label is 0.5"),
        ([(1, -1, TINY)], "record 1: its label is -1"),
        ([(1, float("nan"), TINY)], "label is nan"),
        ([(1, 0, TINY), (2, 0, b"some text")], r"\(id 2\) holds no JPEG"),
        ([(1, 0, TINY), (2, [0, 1]), (3, 0, TINY), (0, [4, 4])], "record 2: it holds no image"),
        ([(1, 0, TINY), (1, 1, TINY)], "key 1 more than once"),
        ([(0, [9, 10]), (1, 0, TINY)], "incomplete: its images end at key 1, and record 0 says 8"),
        ([], "holds no images"),
    ],
)
def test_bad_records_are_named(records, message, tmp_path):
    with pytest.raises(InputError, match=message):
        open_faces(write_records(tmp_path, records))


def test_an_idx_that_lacks_records_does_not_make_a_smaller_set(tmp_path):
    idx = copy("im2rec", tmp_path) / "train.idx"
    put(idx, "".join(idx.read_text().splitlines(keepends=True)[:20]))
    with pytest.raises(InputError, match="lists 20 records of 32"):
        open_faces(idx)


def test_an_oversized_record_is_refused_unread(tmp_path):
    with pytest.raises(InputError, match="limit of 64 MB"):
        open_faces(put(tmp_path / "train.rec", MAGIC + (2**29 - 1).to_bytes(4, "little")))


def test_a_file_that_changes_is_indexed_again_and_never_misread(tmp_path):
    before = open_faces(write_insightface(tmp_path, [picture(0), picture(1)], [0, 1]))
    after = open_faces(write_insightface(tmp_path, [picture(2), picture(1)], [0, 1]))
    assert before.fingerprint != after.fingerprint
    with pytest.raises(InputError, match=r"record 1 .* changed since"):
        before.read([0], 112)


def test_bupt_races_come_from_the_side_list(tmp_path):
    folder = copy("bupt_style", tmp_path)
    listing = folder / "train_balancedface.lst"
    lines = listing.read_text().splitlines(keepends=True)
    codes = {line.split()[1]: int(line.split()[2]) for line in lines}

    def races(**options):
        faces = open_faces(folder, **options)
        race = faces.identity_attribute(faces.group)
        return {name: race.names[code] for name, code in zip(faces.identities, race.codes, strict=True)}

    expected = {label: ("Caucasian", "Indian", "Asian", "African")[code] for label, code in codes.items()}
    assert races() == expected
    assert races(race_codes="wxyz") == {label: "wxyz"[code] for label, code in codes.items()}
    listing = listing.rename(tmp_path / listing.name)
    assert races() == expected
    put(listing, "".join(lines[:-8]))
    with pytest.raises(InputError, match="lacks 2 of the 8 identities"):
        races()
    listing.unlink()
    with pytest.raises(InputError, match=r"train_balancedface\.lst"):
        open_faces(folder, "race")


def test_the_race_list_of_a_neighbouring_set_is_not_taken(tmp_path):
    folder = copy("bupt_style", tmp_path)
    own = folder / "train_balancedface.lst"
    labels = {line.split()[1] for line in own.read_text().splitlines()}
    other = "".join(f"m.{label}/{n}.jpg\t{label}\t0\n" for label in sorted(labels) for n in range(7))
    put(tmp_path / "other.lst", other)
    own = own.rename(tmp_path / own.name)
    assert len(open_faces(folder).attribute("race").names) == 4
    own.unlink()
    assert open_faces(folder).attributes == {}


def test_a_list_one_folder_up_may_belong_to_another_set(tmp_path):
    put(tmp_path / "train_balancedface.lst", "".join(f"a/{n}.jpg\t{n}\t0\n" for n in range(100)))
    assert open_faces(copy("im2rec", tmp_path)).attributes == {}


tails = st.lists(st.sampled_from([MAGIC, b"a", b"bc", b"defg"]), max_size=6).map(b"".join)
sets = st.lists(
    st.tuples(tails.map(lambda tail: TINY + tail + b"."), st.integers(0, 5)), min_size=1, max_size=6
)


def written(folder, records, with_idx):
    write_insightface(Path(folder), *zip(*records, strict=True))
    if not with_idx:
        Path(folder, "train.idx").unlink()
    return Path(folder, "train.rec"), [(image, str(label)) for image, label in records]


@seeded
@given(sets, st.booleans())
def test_what_is_written_is_read(records, with_idx):
    with tempfile.TemporaryDirectory() as folder:
        rec, expected = written(folder, records, with_idx)
        assert content(open_faces(rec)) == expected


@seeded
@given(sets, st.booleans(), st.data())
def test_a_cut_anywhere_gives_an_error_or_the_whole_set(records, with_idx, data):
    with tempfile.TemporaryDirectory() as folder:
        rec, expected = written(folder, records, with_idx)
        whole = rec.read_bytes()
        cut = data.draw(st.integers(0, len(whole) - 1))
        put(rec, whole[:cut])
        if with_idx or not whole.startswith(MAGIC, cut):
            with pytest.raises(InputError, match=r"train\.rec.* incomplete"):
                open_faces(rec)
        elif cut >= len(whole) - 40 * len(records) and whole[cut:].count(b"PNG") == 0:
            assert content(open_faces(rec)) == expected  # only records without images were lost


@settings(seeded, max_examples=250)
@given(sets, st.booleans(), st.data())
def test_a_damaged_frame_gives_an_error_or_the_same_images(records, with_idx, data):
    with tempfile.TemporaryDirectory() as folder:
        rec, expected = written(folder, records, with_idx)
        damaged = bytearray(rec.read_bytes())
        frames = [at for at in range(0, len(damaged), 4) if damaged[at : at + 4] == MAGIC]
        damaged[data.draw(st.sampled_from(frames)) + data.draw(st.integers(0, 7))] ^= data.draw(
            st.integers(1, 255)
        )
        try:
            found = content(open_faces(put(rec, damaged)))
        except InputError as error:
            assert "train.rec" in str(error)
        else:  # a length may have grown into its own padding
            assert [(image.rstrip(b"\0"), name) for image, name in found] == expected


def test_a_length_that_lands_on_a_later_frame_is_noticed(tmp_path):
    rec = write_records(tmp_path, [(key, key, TINY) for key in range(3)]) / "train.rec"
    (tmp_path / "train.idx").unlink()
    data = rec.read_bytes()
    put(rec, MAGIC + (2 * len(data) // 3 - 8).to_bytes(4, "little") + data[8:])
    with pytest.raises(InputError, match="runs on into the next"):
        open_faces(rec)
