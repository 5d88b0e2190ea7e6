import shutil

import pytest

from fairtrain.data.settings import FileData
from fairtrain.data.sources import open_faces
from fairtrain.data.splits import open_splits
from fairtrain.errors import InputError
from tests.data.layouts import WRITTEN, picture, put, write_folder, write_rfw_pairs


def nested(outer, inner):
    return [f"{top}/{name}" for top in outer for name in inner]


def break_link(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    path.symlink_to("nowhere")


@pytest.mark.parametrize(
    "link", ["old", "old/1", "old/1/1_0001.jpg", "manifest.csv", "train.rec", "pairs.txt", "rec_for_mxnet"]
)
def test_a_dangling_link_in_a_tree_is_named(link, tmp_path):
    break_link(write_folder(tmp_path, ["old/1", "old/2", "young/3"]) / link)
    with pytest.raises(InputError, match=f"{link} is a link to nowhere"):
        open_faces(tmp_path)


@pytest.mark.parametrize("link", ["train.rec", "train.idx", "property", "train_balancedface.lst"])
def test_a_dangling_link_in_a_recordio_set_is_named(link, tmp_path):
    folder = shutil.copytree(WRITTEN / "bupt_style", tmp_path / "set")
    break_link(folder / link)
    with pytest.raises(InputError, match=f"{link} is a link to nowhere"):
        open_faces(folder)


@pytest.mark.parametrize("link", ["txts", "txts/Asian", "txts/Asian/Asian_lmk.txt", "data/Asian"])
def test_a_dangling_link_in_rfw_is_named(link, tmp_path):
    for race, people in {"African": ["m.01", "m.02"], "Asian": ["m.03", "m.04"]}.items():
        write_folder(tmp_path / "test/data", nested([race], people))
        write_rfw_pairs(tmp_path / "test", race, people)
    break_link(tmp_path / "test" / link)
    with pytest.raises(InputError, match=f"{link} is a link to nowhere"):
        open_faces(tmp_path)


def test_sound_links_are_followed_and_a_dangling_side_file_is_named(tmp_path):
    disk = write_folder(tmp_path / "disk", ["old/1", "young/2"])
    (faces := tmp_path / "faces").mkdir()
    for group in ("old", "young"):
        (faces / group).symlink_to(disk / group)
    assert open_faces(faces).fingerprint == open_faces(disk).fingerprint
    break_link(tmp_path / "ages.csv")
    with pytest.raises(InputError, match=r"ages\.csv is a link"):
        open_faces(faces, attributes=tmp_path / "ages.csv")


def test_a_group_or_person_cannot_vanish(tmp_path):
    (write_folder(tmp_path, ["old/1", "young/2"]) / "unmounted").mkdir()
    with pytest.raises(InputError, match="unmounted has no images"):
        open_faces(tmp_path)
    put(tmp_path / "unmounted/3/photo.HEIC", "not read")
    with pytest.raises(InputError, match="only images that cannot be read"):
        open_faces(tmp_path)


@pytest.mark.parametrize(
    "folders",
    [
        ["train/a", "train/b", "test/c"],
        ["Training_Set/a", "val/b"],
        ["old/a", "young/b", "tall/c", "test/d"],
        ["train/old/a", "test/old/b"],
        ["train", "test"],
        ["train/a", "test"],
    ],
)
def test_splits_are_not_groups(folders, tmp_path):
    with pytest.raises(InputError, match=r"are splits.*data\.test"):
        open_faces(write_folder(tmp_path, folders))


def test_split_folders_are_given_one_by_one(tmp_path):
    write_folder(tmp_path, [*nested(["train"], "abc"), *nested(["test"], "de")])
    splits = open_splits(FileData(source=tmp_path / "train", test=tmp_path / "test"), False)
    assert (splits.train.identities, splits.test.identities) == (("a", "b", "c"), ("d", "e"))


@pytest.mark.parametrize(
    "folders",
    [
        nested(["001", "002"], ["frontal", "profile"]),
        nested(["ann", "bo"], ["video_1", "video_2", "video_3"]),
        nested(["Ann_Lee", "Bo_Chen", "Cy_Roy"], "01"),
        nested("abcdefgh", "012"),
        ["id001/x7Qa", "id001/b2Zk", "id002/9hTr"],
        nested(["masked", "unmasked"], "123"),
        nested(["lab", "home"], ["ann", "bo", "cy"]),
        ["male", "female"],
        ["East Asian", "Black", "Latino_Hispanic"],
        ["20-29", "30-39", "70+"],
    ],
)
def test_other_levels_are_refused_until_a_manifest_says_who_is_who(folders, tmp_path):
    write_folder(tmp_path, folders)
    with pytest.raises(InputError, match=r"manifest\.csv"):
        open_faces(tmp_path)
    paths = [path.relative_to(tmp_path) for path in sorted(tmp_path.rglob("*.jpg"))]
    put(tmp_path / "manifest.csv", "path,identity\n" + "".join(f"{path},{path.parts[0]}\n" for path in paths))
    assert set(open_faces(tmp_path).identities) == {folder.split("/")[0] for folder in folders}


@pytest.mark.parametrize(
    ("folders", "people", "groups"),
    [
        (nested(["African", "Asian"], ["ann", "bo"]), 4, 2),
        (nested("123456", "12"), 12, 6),
        (nested(["Chile", "Peru"], "123"), 6, 2),
        (["old/a", "young/b", "unknown/c"], 3, 2),
        (["Val", "Dev", "White", "NA", "Nan", "Ann"], 6, 0),
        (nested(["images"], "abc"), 3, 0),
        ([f"{site:02}-{subject:02}" for site in (1, 2) for subject in range(20)], 40, 0),
        (["old/Ann Lee", "old/Ann\xa0Lee", "old\u200b/Bo"], 2, 1),
    ],
)
def test_groups_and_people_are_read(folders, people, groups, tmp_path):
    faces = open_faces(write_folder(tmp_path, folders))
    assert len(faces.identities) == people
    assert (len(faces.attribute(faces.group).names) if faces.group else 0) == groups


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["Asian/a", "asian/b"], '"asian" here and "Asian"'),
        (["Ann Lee", "ann_lee"], '"ann_lee" here and "Ann Lee"'),
        (["ann", "unknown"], "mark a gap"),
        (["old/a", "NA/b"], "may mark a gap"),
    ],
)
def test_doubtful_folder_names_are_refused(folders, message, tmp_path):
    with pytest.raises(InputError, match=message):
        open_faces(write_folder(tmp_path, folders))


def test_a_pair_list_cannot_pick_between_namesakes(tmp_path):
    for seed, group in enumerate(["old", "young"]):
        put(tmp_path / f"faces/{group}/Al/Al_0001.jpg", picture(seed))
    with pytest.raises(InputError, match="cannot tell"):
        open_faces(tmp_path / "faces", pairs=put(tmp_path / "pairs.txt", "Al 1 1"))
