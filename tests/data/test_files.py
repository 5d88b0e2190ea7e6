import io
import shutil
import unicodedata
import zipfile

import numpy as np
import pytest
from PIL import Image

from fairtrain.data.alignment import TEMPLATE, align
from fairtrain.data.inspection import describe
from fairtrain.data.lfw import read_pairs
from fairtrain.data.sources import open_faces
from fairtrain.errors import InputError
from tests.data.layouts import picture, put, write_folder

MANIFEST = "path,identity,skin_tone\nZoë/Zoë_0001.jpg,Zoë,dark\n001/001_0001.jpg,001,\n1/1_0001.jpg,1,light\n"
SAVED = {
    "plain": lambda text: text,
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "empty columns": lambda text: text.replace("\n", ",,\n"),
    "title": lambda text: "Our faces, final version\n\n" + text,
    "headers": lambda text: text.replace("path,identity,skin_tone", '"PATH", Identity ,Skin Tone'),
    "backslashes": lambda text: text.replace("/", "\\"),
}


@pytest.fixture
def people(tmp_path):
    return write_folder(tmp_path / "faces", ["Zoë", "001", "1"], images=1)


@pytest.mark.parametrize("saved", SAVED)
def test_a_manifest_as_people_save_it(people, saved):
    faces = open_faces(put(people / "list.csv", SAVED[saved](MANIFEST)), "skin_tone")
    assert (faces.identities, faces.labels.tolist()) == (("001", "1", "Zoë"), [2, 0, 1])
    tone = faces.attributes["skin_tone"]
    assert (tone.names, tone.codes.tolist()) == (("dark", "light"), [0, -1, 1])
    assert faces.images.encoded(0) == (people / "Zoë/Zoë_0001.jpg").read_bytes()


@pytest.mark.parametrize("saved", SAVED)
def test_a_pair_list_as_people_save_it(saved, tmp_path):
    pairs = read_pairs(put(tmp_path / "pairs.txt", SAVED[saved]("1,1\nZoë,1,2\nZoë,1,Al,12\n")), [])
    assert [pair[1:] for pair in pairs] == [
        ("Zoë/Zoë_0001", "Zoë/Zoë_0002", True),
        ("Zoë/Zoë_0001", "Al/Al_0012", False),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MANIFEST.replace("identity", "person"), "columns path, identity.*path, person"),
        (MANIFEST.replace("skin_tone", "Path"), 'two columns named "path"'),
        (MANIFEST.replace("dark", "dark,warm"), "line 2: the header has 3 columns and this row has 4"),
        (MANIFEST.replace(",001,", ",,"), "line 3: the identity is empty"),
        (MANIFEST.replace("dark", "Light"), 'line 4: skin_tone is "light" here and "Light"'),
        (MANIFEST.replace("dark", '"dark'), "Check the quotes"),
        (MANIFEST + "./1/1_0001.jpg,2,\n", "line 5: .* already on line 4"),
        (MANIFEST + "gone.jpg,2,\n", r"1 of its 4 images are missing, such as .*gone\.jpg"),
        (MANIFEST.encode("cp1252"), "not UTF-8"),
        (MANIFEST.encode("utf-16"), "not UTF-8"),
        ("path,identity\n", "no rows"),
        ("", "It is empty"),
        ("x" * 200_000, "limit of 100,000"),
    ],
    ids=range(13),
)
def test_a_bad_manifest_is_explained(people, text, message):
    with pytest.raises(InputError, match=rf"list\.csv.*{message}"):
        open_faces(put(people / "list.csv", text))


def test_clutter_is_ignored_and_what_else_is_left_out_is_said(people):
    before = open_faces(people).fingerprint
    for name in ("SOURCE.md", "lfw.bin", "1/._1.jpg", "1/Thumbs.db", "__MACOSX/1/a.jpg", "1/photo.heic"):
        put(people / name, "not an image")
    faces = open_faces(people)
    assert faces.fingerprint == before
    assert faces.notes[0] == "Left out files that are not images (1)."
    assert "(1), such as 1/photo.heic" in describe(faces).notes[0]


def test_the_fingerprint_follows_content_and_not_place(people, tmp_path):
    moved = shutil.copytree(people, tmp_path / "moved")
    assert open_faces(moved).fingerprint == open_faces(people).fingerprint
    put(moved / "1/1_0001.jpg", picture(99))
    assert open_faces(moved).fingerprint != open_faces(people).fingerprint


def test_folders_by_group_keep_namesakes_apart(tmp_path):
    faces = open_faces(write_folder(tmp_path, ["old/1", "old/2", "young/1"]))
    assert faces.identities == ("old/1", "old/2", "young/1")
    assert faces.counts() == [("group", "old", 2, 4), ("group", "young", 1, 2)]
    put(tmp_path / "old/stray.jpg", picture(0))
    with pytest.raises(InputError, match="two depths"):
        open_faces(tmp_path)


def test_bad_images_are_named_as_early_as_they_can_be(people):
    header_only = b"P5 9000 9000 255 "
    for data, message in [
        (b"", "has 0 bytes"),
        (b"<html>", "none of JPEG"),
        (header_only, "limit is 64,000,000"),
    ]:
        put(people / "1/bad.jpg", data)
        with pytest.raises(InputError, match=rf"bad\.jpg.*{message}"):
            open_faces(people)
    put(people / "1/bad.jpg", picture(0)[:1000])
    with pytest.raises(InputError, match=r"bad\.jpg cannot be read"):
        open_faces(people).read(range(4), 112)


def test_grey_deep_and_turned_images_read_as_they_look(tmp_path):
    grey = np.repeat(np.arange(0, 256, 16, dtype=np.uint8)[None], 16, axis=0)
    (tmp_path / "a").mkdir()
    turned = Image.Exif()
    turned[0x0112] = 3
    Image.fromarray(grey).save(tmp_path / "a/1.pgm")
    Image.fromarray(grey).save(tmp_path / "a/2.jpg", quality=100)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "a/3.png")
    Image.fromarray(grey[::-1, ::-1]).save(tmp_path / "a/4.jpg", quality=100, exif=turned)
    Image.fromarray(grey).convert("CMYK").save(tmp_path / "a/5.jpg", quality=100)
    assert np.abs(open_faces(tmp_path).read(range(5), 16) - grey[:, :, None].astype(int)).max() <= 2


def test_attribute_tables_join_on_identity_or_path(people, tmp_path):
    decomposed = unicodedata.normalize("NFD", "identity;age\nZoë;old\n1;young\n001;\nother;old\n")
    by_path = "path,age\nfaces/Zoë/Zoë_0001.jpg,old\nfaces/1/1_0001.jpg,young\nfaces/001/001_0001.jpg,\n"
    plain = open_faces(people)
    for text in (decomposed, by_path, by_path.replace("faces/", "")):
        faces = open_faces(people, "age", attributes=put(tmp_path / "ages.csv", text))
        assert faces.attributes["age"].codes.tolist() == [-1, 1, 0]
        assert faces.fingerprint == plain.fingerprint
        assert faces.attribute_fingerprint != plain.attribute_fingerprint
    for text, message in [
        ("1,old\nZoë,old", 'lacks 1 of the 3 identities.*"001"'),
        ("1,a\n1,b", "other values"),
    ]:
        with pytest.raises(InputError, match=message):
            open_faces(people, attributes=put(tmp_path / "ages.csv", f"identity,age\n{text}"))


def test_alignment_undoes_a_quarter_turn_and_a_shift():
    face = np.asarray(Image.open(io.BytesIO(picture(0))))
    loose = np.pad(np.rot90(face), ((20, 3), (7, 9), (0, 0)))
    landmarks = np.column_stack([TEMPLATE[:, 1] + 7, 111 - TEMPLATE[:, 0] + 20])
    assert np.abs(np.asarray(align(Image.fromarray(loose), landmarks)) - face.astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (TEMPLATE * 3, "outside"),
        (TEMPLATE / 112, "two pixels"),
        (TEMPLATE[[1, 0, 2, 4, 3]], "not in the order"),
    ],
)
def test_landmarks_that_cannot_be_right_are_refused(points, message, tmp_path):
    put(tmp_path / "a.jpg", picture(0))
    text = "path,identity,x1,y1,x2,y2,x3,y3,x4,y4,x5,y5\na.jpg,a," + ",".join(map(str, points.ravel()))
    with pytest.raises(InputError, match=message):
        open_faces(put(tmp_path / "list.csv", text))


def test_london_aligns_to_its_published_crops(outside_data):
    london = outside_data / "faces/london"
    loose, aligned = (
        open_faces(london / "loose", landmarks=london / "landmarks.csv"),
        open_faces(london / "aligned"),
    )
    difference = np.abs(loose.read(range(204), 112) - aligned.read(range(204), 112).astype(np.int16))
    assert difference.mean((1, 2, 3)).max() < 2.5


def test_orl_is_resized_with_a_notice(outside_data):
    faces = open_faces(outside_data / "faces/orl")
    assert (len(faces), len(faces.identities), faces.group) == (400, 40, None)
    assert "92x112" in faces.notes[0]
    assert faces.read([0], 112).shape == (1, 112, 112, 3)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_mixfairface_zip_is_read_in_place_or_unpacked(method, tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w", method) as archive:
        archive.writestr("data/index.txt", "a 0 10 1\nb 0 10 0\nc 2 9 1\n")
        for number in (0, 2):
            archive.writestr(f"data/img/{number:07d}.jpg", picture(number))
        archive.extractall(tmp_path / "unpacked")
    for faces in (open_faces(tmp_path / "set.zip"), open_faces(tmp_path / "unpacked")):
        assert (faces.identities, faces.labels.tolist()) == (("9", "10"), [1, 0])
        assert faces.attributes["race"].names == ("African", "Caucasian")
        assert faces.images.encoded(1) == picture(2)
    with pytest.raises(InputError, match="not a whole zip"):
        open_faces(put(tmp_path / "cut.zip", (tmp_path / "set.zip").read_bytes()[:900]))
