"""Folders of `identity/image`, or of `group/identity/image`."""

from collections import Counter
from pathlib import Path

import numpy as np

from fairtrain.data.faceset import Attribute, FaceSet
from fairtrain.data.files import FileImages, pack_paths
from fairtrain.data.labels import read_attribute, read_identities
from fairtrain.data.levels import check_group_level, check_identity_level, check_not_splits, is_demographic
from fairtrain.data.links import visible
from fairtrain.errors import InputError

SUFFIXES = (".jpg", ".jpeg", ".png", ".pgm", ".ppm", ".bmp", ".webp", ".tif", ".tiff")
UNREAD_SUFFIXES = (".heic", ".heif", ".avif", ".gif", ".jfif", ".jpe", ".jp2", ".jxl", ".dng", ".cr2", ".nef")
RACES = ("African", "Asian", "Caucasian", "Indian")
CELEBRITY_PREFIX = "m."  # MS-Celeb-1M's ids, which name one person wherever they occur

Folders = dict[tuple[str, ...], list[str]]
"""The names of some files in each folder."""


def open_folder(root: Path, known_layout: bool = False) -> FaceSet:
    """`known_layout` says that the levels are group and identity, and that a name is always one person's."""
    folders, others = _list_files(root)
    loose = folders.pop((), [])
    _check_layout(root, folders, others, known_layout)
    places = list(folders)

    def where(row: int) -> str:
        return str(root.joinpath(*places[row]))

    people = read_identities([folder[-1] for folder in places], where, in_table=False)
    groups = _groups(places, root)
    names = [people.names[code] for code in people.codes]
    homes = (
        [groups.names[code] if code >= 0 else "" for code in groups.codes] if groups else [""] * len(names)
    )
    uses = Counter(name for name, _ in set(zip(names, homes, strict=True)))
    repeated = sorted(name for name, count in uses.items() if count > 1)
    same = known_layout or all(name.startswith(CELEBRITY_PREFIX) for name in repeated)
    if not same:
        people = Attribute.of([f"{home}/{name}" for home, name in zip(homes, names, strict=True)])

    paths = ("/".join((*folder, name)) for folder, files in folders.items() for name in files)
    images = FileImages(root, pack_paths(paths))
    folder_of_image = np.repeat(np.arange(len(folders)), [len(files) for files in folders.values()])
    identities = people.take(folder_of_image)
    faces = FaceSet(images, identities.codes.astype(np.int64), identities.names, str(root))
    if groups:
        faces.attributes["race" if set(groups.names) <= set(RACES) else "group"] = groups.take(
            folder_of_image
        )
    found = {
        "Left out files that are not images": [
            "/".join((*folder, name)) for folder, files in others.items() for name in files
        ],
        "Left out empty folders": ["/".join(folder) for folder, files in others.items() if not files],
        "Left out images outside any identity's folder": loose,
        f"Names in more than one group are taken for {'one person each' if same else 'namesakes'}": repeated,
    }
    faces.examples.update({f"{kind} ({len(each):,}).": each[0] for kind, each in found.items() if each})
    faces.notes.extend(faces.examples)
    return faces


def _groups(places: list[tuple[str, ...]], root: Path) -> Attribute | None:
    """Each folder's group. A lone outer folder, such as `images`, merely wraps the set."""
    tops = [folder[0] for folder in places]
    if len(places[0]) == 1 or (len(set(tops)) == 1 and not is_demographic(tops[0])):
        return None
    groups = read_attribute(tops, "the group", lambda row: str(root / tops[row]))
    return groups if groups.names else None


def _list_files(root: Path) -> tuple[Folders, Folders]:
    """The images of each folder that has any, and the other files. An empty folder is among the latter."""
    images: Folders = {}
    others: Folders = {}

    def visit(folder: tuple[str, ...]) -> None:
        entries = visible(root.joinpath(*folder))
        if not entries:
            others[folder] = []
        for entry in entries:
            if entry.is_dir():
                if len(folder) == 2:
                    check_not_splits(root, [top.name for top in visible(root) if top.is_dir()])
                    raise InputError(
                        f"{entry.path} lies too deep: expected group/identity/image at most. "
                        "List the images of any other layout in a manifest.csv."
                    )
                visit((*folder, entry.name))
            elif entry.name.lower().endswith(SUFFIXES):
                images.setdefault(folder, []).append(entry.name)
            elif folder:
                others.setdefault(folder, []).append(entry.name)

    visit(())
    return images, others


def _check_layout(root: Path, folders: Folders, others: Folders, known_layout: bool) -> None:
    for folder, files in others.items():
        if folder not in folders and (unread := [f for f in files if f.lower().endswith(UNREAD_SUFFIXES)]):
            raise InputError(
                f"{root.joinpath(*folder)} has only images that cannot be read, such as {unread[0]}. "
                "Convert them to JPEG or PNG, or remove the folder."
            )
    if not folders:
        raise InputError(
            f"{root} holds no set of faces. Expected a folder of images for each identity, a manifest.csv, "
            "a train.rec, .bin files, or the layout of LFW, RFW or IJB."
        )
    by_depth = {len(folder): "/".join(folder) for folder in folders}
    if len(by_depth) > 1:
        check_not_splits(root, sorted({folder[0] for folder in folders}))
        raise InputError(
            f"{root} has images at two depths, as in {by_depth[1]} and {by_depth[2]}. "
            "Use identity/image throughout, or group/identity/image."
        )
    if 1 in by_depth:
        check_identity_level(root, [folder[0] for folder in folders])
        return
    if not known_layout:
        check_group_level(root, folders)
    filled = {folder[0] for folder, files in (others | folders).items() if files}
    if empty := sorted({folder[0] for folder in others} - filled):
        raise InputError(
            f"The group {root / empty[0]} has no images, as when a disk is not mounted. Fill or remove it."
        )
