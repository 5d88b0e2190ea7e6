import hashlib
import json
import os
import pickle
import shutil
import tracemalloc

import numpy as np
import pytest

from fairtrain.data.alignment import TEMPLATE
from fairtrain.data.lfw import read_pairs
from fairtrain.data.sources import open_faces
from fairtrain.errors import InputError
from tests.data.layouts import WRITTEN, pack_london, picture, put, write_folder, write_rfw_pairs

BINS = sorted((WRITTEN / "bin").glob("*.bin"))
EXPECTED = json.loads((WRITTEN / "bin/expected.json").read_text())


@pytest.mark.parametrize("path", BINS, ids=lambda path: path.stem)
def test_every_bin_holds_the_same_pairs(path):
    faces = open_faces(path)
    assert not faces.labelled
    assert faces.pairs.same.tolist() == EXPECTED["issame"]
    assert (faces.pairs.first.tolist(), faces.pairs.second.tolist()) == (
        [*range(0, 40, 2)],
        [*range(1, 40, 2)],
    )
    if path.stem == "size_160":
        assert "160x160" in faces.notes[0]
        assert np.abs(faces.read([0], 112) - open_faces(BINS[0]).read([0], 112).astype(int)).mean() < 5
    else:
        hashes = [hashlib.sha256(faces.images.encoded(row)).hexdigest()[:16] for row in range(40)]
        assert hashes == EXPECTED["image_sha256_16"]


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("flags", [[1, 0], np.array([1, 0]), np.array([True, False]), [np.True_, np.False_]])
def test_flags_may_be_of_any_usual_type(flags, protocol, tmp_path):
    images = np.array([picture(n) for n in range(4)], object)
    faces = open_faces(put(tmp_path / "a.bin", pickle.dumps([images, flags], protocol)))
    assert faces.pairs.same.tolist() == [True, False]


def test_a_bin_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match=r"names posix\.mkdir"):
        open_faces(put(tmp_path / "a.bin", pickle.dumps(([MakesFolder()] * 2, [True]))))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps(([picture(0)] * 3, [True])), "3 images for 1 pairs"),
        (pickle.dumps(([picture(0), "text"], [True])), "image 1 is not"),
        (pickle.dumps(([picture(0), b"text"], [True])), "image 1 cannot be read"),
        (pickle.dumps(([picture(0)] * 2, [2])), "flag of pair 0"),
        (pickle.dumps(([np.zeros((8, 8, 3), np.uint8)] * 2, [1])), r"shape \(8, 8, 3\)"),
        (pickle.dumps({}), "two lists"),
        (BINS[0].read_bytes()[:5000], "not a whole"),
        (b"", "not a whole"),
    ],
    ids=range(8),
)
def test_a_bad_bin_is_explained(data, message, tmp_path):
    with pytest.raises(InputError, match=rf"a\.bin.*{message}"):
        open_faces(put(tmp_path / "a.bin", data))


def test_six_thousand_pairs_take_about_the_files_size(tmp_path):
    image = picture(0)
    path = put(tmp_path / "a.bin", pickle.dumps(([image + b"%d" % n for n in range(12_000)], [True] * 6000)))
    tracemalloc.start()
    faces = open_faces(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(faces) == 12_000
    assert peak < 1.3 * path.stat().st_size


def test_rfw_bins_make_one_set_with_a_group_each(tmp_path):
    for race in ("Indian", "African"):
        shutil.copy(BINS[0], tmp_path / f"{race}_test.bin")
    pairs = open_faces(tmp_path).pairs
    assert (pairs.group.names, pairs.group.codes.tolist()) == (("African", "Indian"), [0] * 20 + [1] * 20)


def test_lfw_pairs_find_their_images(tmp_path):
    folder = write_folder(tmp_path / "lfw", ["Al", "Al_Gore"])
    path = put(tmp_path / "pairs.txt", "1\t1\nAl\t1\t2\nAl\t2\tAl_Gore\t1\n")
    for faces in (open_faces(path), open_faces(tmp_path), open_faces(folder, pairs=path)):
        pairs = faces.pairs
        assert (pairs.first.tolist(), pairs.second.tolist(), pairs.same.tolist()) == (
            [0, 1],
            [1, 2],
            [True, False],
        )
    with pytest.raises(InputError, match="line 2: the image Al/Al_0003 is not"):
        open_faces(put(path, "Al\t1\t2\nAl\t1\t3\n"))
    for damaged in ("Al\t\t2", "Al\t1\tx"):  # and so not to be skipped as a title
        with pytest.raises(InputError, match="line 1: "):
            open_faces(put(path, f"{damaged}\nAl\t1\t2\n"))
    with pytest.raises(InputError, match="1 pairs, and its first line promises 2"):
        open_faces(put(path, "1\t1\nAl\t1\t2\n"))


def test_the_real_lfw_list(outside_data):
    pairs = read_pairs(outside_data / "formats/real/lfw_pairs.txt", [])
    assert [same for *_, same in pairs] == ([True] * 300 + [False] * 300) * 10
    assert len({image for pair in pairs for image in pair[1:3]}) == 7701


def write_rfw(root, size):
    for race, people in {"African": ["m.01", "m.012", "m.0z"], "Asian": ["m.02", "m.0z"]}.items():
        write_folder(root / "data", [f"{race}/{person}" for person in people], size=(size, size))
        write_rfw_pairs(root, race, people)
    return root


def test_aligned_rfw_serves_all_pairs_and_listed_pairs(tmp_path):
    write_rfw(tmp_path / "test", 112)
    put(tmp_path / "test/txts/Asian/Asian_lmk.txt", "m.02_0001.jpg\t0" + "\t300" * 10)  # of the loose images
    faces = open_faces(tmp_path)
    assert faces.images.landmarks is None
    assert (len(faces), faces.identities, faces.group) == (10, ("m.01", "m.012", "m.02", "m.0z"), "race")
    pairs, race = faces.pairs, faces.attributes["race"].codes
    assert pairs.group.codes.tolist() == race[pairs.first].tolist() == race[pairs.second].tolist()
    assert np.bincount(pairs.group.codes).tolist() == [60, 60]
    assert np.array_equal(pairs.same, faces.labels[pairs.first] == faces.labels[pairs.second])


def test_loose_rfw_is_never_merely_shrunk(tmp_path):
    with pytest.raises(InputError, match="must be aligned"):
        open_faces(write_rfw(tmp_path, 400))
    line = "\t".join(["/Asian/m.02/m.02_0001.jpg", "0", *map(str, 2 * TEMPLATE.ravel())])
    put(tmp_path / "txts/Asian/Asian_lmk.txt", line)
    with pytest.raises(InputError, match="lacks 9 of the 10 images"):
        open_faces(tmp_path)


def test_london_as_recordio_and_rfw(outside_data, tmp_path):
    london = outside_data / "faces/london"
    train, test = map(open_faces, pack_london(london, tmp_path))
    assert (len(train.identities), len(test.identities)) == (76, 25)
    assert train.attributes["race"].names == test.pairs.group.names
    aligned = open_faces(london)
    for label, name in enumerate(test.identities):
        theirs = aligned.read(np.flatnonzero(aligned.labels == aligned.identities.index(name[2:])), 112)
        assert np.abs(test.read(np.flatnonzero(test.labels == label), 112) - theirs.astype(int)).mean() < 2.5


@pytest.fixture
def ijb(tmp_path):
    points = " ".join(map(str, TEMPLATE.ravel() + 5))
    for number in range(1, 5):
        put(tmp_path / f"loose_crop/{number}.jpg", picture(number, (130, 140)))
    put(tmp_path / "meta/ijbc_name_5pts_score.txt", "".join(f"{n}.jpg {points} 0.{n}\n" for n in range(1, 5)))
    put(tmp_path / "meta/ijbc_face_tid_mid.txt", "1.jpg 7 70\n2.jpg 7 71\n3.jpg 900 5\n4.jpg 12 6\n")
    put(tmp_path / "meta/ijbc_template_pair_label.txt", "7 900 1\n7 12 0\n")
    return tmp_path


def test_ijb_templates(ijb):
    faces = open_faces(ijb)
    found = faces.templates
    assert not faces.labelled
    assert (found.template.tolist(), found.media.tolist()) == ([7, 7, 900, 12], [70, 71, 5, 6])
    assert found.detector_score == pytest.approx([0.1, 0.2, 0.3, 0.4])
    assert (found.first.tolist(), found.second.tolist(), found.same.tolist()) == (
        [7, 7],
        [900, 12],
        [True, False],
    )
    assert faces.images.landmarks[3] == pytest.approx(TEMPLATE + 5)
    before = faces.fingerprint
    put(ijb / "meta/ijbc_template_pair_label.txt", "7 900 0\n7 12 0\n")
    assert open_faces(ijb).fingerprint != before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("template_pair_label", "7 900 1\n7 13 0\n", "pair 2: 13 is not a template"),
        ("template_pair_label", "7 900 1\n7 12\n", "line 2: expected 3 fields"),
        ("face_tid_mid", "2.jpg 7 70\n1.jpg 7 71\n", "must agree"),
    ],
)
def test_bad_ijb_lists_are_explained(ijb, name, text, message):
    put(ijb / f"meta/ijbc_{name}.txt", text)
    with pytest.raises(InputError, match=message):
        _ = open_faces(ijb).fingerprint


def test_a_table_gives_ijb_identities_and_groups(ijb):
    table = put(ijb / "tones.csv", "path,identity,Skin Tone\n4.jpg,b,6\n1.jpg,a,1\n2.jpg,a,1\n")
    faces = open_faces(ijb, "skin tone", attributes=table)
    assert faces.labelled
    assert faces.counts() == [("skin_tone", "1", 1, 2), ("skin_tone", "6", 1, 1)]
    assert np.array_equal(faces.read([2], 112), open_faces(ijb).read([3], 112))
