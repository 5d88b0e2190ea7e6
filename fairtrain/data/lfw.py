"""Pair lists in LFW's format, and the two sets that use it: LFW and RFW."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairtrain.data.alignment import ALIGNED_SIZE
from fairtrain.data.faceset import FaceSet, Pairs
from fairtrain.data.files import FileImages, forward_slashes
from fairtrain.data.folders import open_folder
from fairtrain.data.landmarks import set_landmarks
from fairtrain.data.links import present, visible
from fairtrain.data.matching import require_all
from fairtrain.data.names import comparable, folded
from fairtrain.data.tables import number, read_list, read_title, whole_number
from fairtrain.errors import InputError

RFW_LOOSE_SIZE = 400
WIDTHS = (2, 3, 4)

ListedPair = tuple[str, str, str, bool]


def read_pairs(path: Path, notes: list[str]) -> list[ListedPair]:
    """Each pair's place in the file, its two images as `name/name_0001`, and whether they show one person."""
    pairs: list[ListedPair] = []
    # The development lists start with one number: that of the pairs of each kind.
    counts = [re.fullmatch(r"\W*(\d{1,9})(\.0)?\W*", line) for line in read_title(path, WIDTHS)]
    promised = next((2 * int(count[1]) for count in reversed(counts) if count), None)
    for where, fields in read_list(path, WIDTHS, notes):
        if len(fields) == 2:  # the number of folds, and of pairs of each kind in a fold
            if pairs or not fields[0][0].isdecimal():
                raise InputError(f"{where}: expected `name i j` or `name i name j`, but found 2 fields.")
            promised = 2 * whole_number(fields[0], where) * whole_number(fields[1], where)
            continue
        same = len(fields) == 3
        if not same and folded(fields[0]) == folded(fields[2]):
            raise InputError(
                f'{where}: four fields list two people, but both are "{fields[0]}". '
                "Write a pair of one person as `name i j`."
            )
        people = zip((fields[0], fields[0 if same else 2]), (fields[1], fields[-1]), strict=True)
        first, second = (comparable(f"{name}/{name}_{whole_number(i, where):04d}") for name, i in people)
        pairs.append((where, first, second, same))
    if not pairs or promised not in (None, len(pairs)):
        expected = f", and its first line promises {promised:,}" if promised else ""
        raise InputError(f"{path} is incomplete or altered: it has {len(pairs):,} pairs{expected}.")
    return pairs


def open_lfw(path: Path) -> FaceSet:
    """A `pairs.txt`, whose people's folders lie beside it or in one folder beside it."""
    person = read_pairs(path, [])[0][1].split("/")[0]
    nearby = [path.parent, *(Path(entry) for entry in visible(path.parent) if entry.is_dir())]
    roots = [folder for folder in nearby if (folder / person).is_dir()]
    if len(roots) != 1:
        raise InputError(
            f'{path}: {len(roots)} folders beside it have the images of "{person}". '
            "Give the folder of images as `source`, and this file as `pairs`."
        )
    return add_pairs(open_folder(roots[0]), path)


def add_pairs(faces: FaceSet, path: Path) -> FaceSet:
    if not isinstance(faces.images, FileImages):
        raise InputError(f"{path} names image files, but those of {faces.source} are not separate files.")
    rows = _stems(faces.images, levels=2)
    return replace(faces, pairs=_resolve(read_pairs(path, faces.notes), rows, faces))


def open_rfw(root: Path) -> FaceSet:
    """The folder that has `data/<race>/<id>/` and `txts/<race>/`."""
    faces = open_folder(root / "data", known_layout=True)
    images = faces.images
    assert isinstance(images, FileImages)
    if not faces.attributes:
        raise InputError(f"{root / 'data'} must have a folder for each race, with a folder for each person.")
    (races,) = faces.attributes.values()
    if absent := sorted(
        {entry.name for entry in visible(root / "txts") if entry.is_dir()} - set(races.names)
    ):
        raise InputError(f"{root} is incomplete: txts has {absent[0]}, but data has no images of that race.")
    rows = _stems(images, levels=3)
    # Lists give an image's base name alone, which is unique within a race.
    by_name = {(stem.split("/")[0], posixpath.basename(stem)): row for stem, row in rows.items()}
    aligned = bool((images.sizes == ALIGNED_SIZE).all())
    points, listed, landmarks = np.full((len(faces), 10), np.nan), [], None
    for race in races.names:
        pairs, names, marks = (
            root / "txts" / race / f"{race}_{kind}.txt" for kind in ("pairs", "images", "lmk")
        )
        listed += [
            (at, f"{race}/{a}", f"{race}/{b}", same) for at, a, b, same in read_pairs(pairs, faces.notes)
        ]
        if present(names):
            for where, (name, _) in read_list(names, [2], faces.notes):
                if (race, _base_stem(name)) not in by_name:
                    raise InputError(f"{where}: {name} is not in {root / 'data' / race}.")
        if present(marks) and not aligned:
            landmarks = root / "txts"
            for where, (name, _, *values) in read_list(marks, [12], faces.notes):
                if (row := by_name.get((race, _base_stem(name)))) is not None:
                    points[row] = [number(text, where) for text in values]
    if landmarks:
        require_all(
            np.where(np.isnan(points[:, 0]), -1, 0), faces, f"{landmarks}/*/*_lmk.txt", by_identity=False
        )
        set_landmarks(images, points, landmarks)
    resolved = _resolve(listed, rows, faces)
    return replace(
        faces,
        source=str(root),
        attributes={"race": races},
        pairs=replace(resolved, group=races.take(resolved.first)),
    )


def check_rfw_is_aligned(faces: FaceSet) -> None:
    if faces.images.landmarks is None and faces.images.stored_size(0) == (RFW_LOOSE_SIZE, RFW_LOOSE_SIZE):
        raise InputError(
            f"{faces.source} has RFW's loose {RFW_LOOSE_SIZE}x{RFW_LOOSE_SIZE} images, which must be "
            "aligned, but no txts/<race>/<race>_lmk.txt."
        )


def _stem(path: str) -> str:
    return comparable(path.rpartition(".")[0])


def _base_stem(path: str) -> str:
    return _stem(posixpath.basename(forward_slashes(path)))


def _stems(images: FileImages, levels: int) -> dict[str, int]:
    """Rows by the last levels of their path, without the suffix, since aligned copies are often PNG files."""
    rows: dict[str, int] = {}
    for row in range(len(images)):
        stem = "/".join(_stem(images.path(row)).split("/")[-levels:])
        if (earlier := rows.setdefault(stem, row)) != row:
            raise InputError(f"A pair list cannot tell {images.name(earlier)} from {images.name(row)}.")
    return rows


def _resolve(listed: list[ListedPair], rows: dict[str, int], faces: FaceSet) -> Pairs:
    if missing := [(where, stem) for where, *stems, _ in listed for stem in stems if stem not in rows]:
        count = len({stem for _, stem in missing})
        raise InputError(
            f"{missing[0][0]}: the image {missing[0][1]} is not in {faces.source} ({count:,} are missing)."
        )
    first, second, same = np.array([(rows[a], rows[b], same) for _, a, b, same in listed]).T
    return Pairs(first, second, same.astype(bool))
