"""Folders of `identity/image`, or of `group/identity/image`."""

import os
from collections import Counter
from pathlib import Path

import numpy as np

from fairtrain.data.faceset import Attribute, FaceSet, comparable
from fairtrain.data.files import FileImages, pack_paths
from fairtrain.errors import InputError

SUFFIXES = (".jpg", ".jpeg", ".png", ".pgm", ".ppm", ".bmp", ".webp", ".tif", ".tiff")
CLUTTER = {"__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir"}
RACES = ("African", "Asian", "Caucasian", "Indian")
CELEBRITY_PREFIX = "m."  # MS-Celeb-1M's ids, which name one person wherever they occur


def open_folder(root: Path, shared_names: bool = False) -> FaceSet:
    """`shared_names` says that a name which occurs in two groups is known to be one person's."""
    notes: list[str] = []
    folders = _image_folders(root, notes)
    by_depth = {len(folder): "/".join(folder) for folder in folders}
    if len(by_depth) > 1:
        raise InputError(
            f"{root} has images at two depths, as in {by_depth[1]} and {by_depth[2]}. "
            "Use identity/image throughout, or group/identity/image."
        )
    people = {folder: folder[-1] for folder in folders}
    if repeated := sorted(name for name, count in Counter(people.values()).items() if count > 1):
        same = shared_names or all(name.startswith(CELEBRITY_PREFIX) for name in repeated)
        notes.append(
            f"{root}: {len(repeated):,} identity names, such as {repeated[0]}, occur in more than one group, "
            f"and are taken for {'one person each' if same else 'different people'}."
        )
        if not same:
            people = {folder: "/".join(folder) for folder in folders}
    paths = ("/".join((*folder, name)) for folder, names in folders.items() for name in names)
    images = FileImages(root, pack_paths(paths))
    folder_of_image = np.repeat(np.arange(len(folders)), [len(names) for names in folders.values()])
    identities = Attribute.of(list(people.values())).take(folder_of_image)
    faces = FaceSet(images, identities.codes.astype(np.int64), identities.names, str(root), notes=notes)
    if 2 in by_depth:
        groups = Attribute.of([folder[0] for folder in folders]).take(folder_of_image)
        faces.attributes["race" if set(groups.names) <= set(RACES) else "group"] = groups
    return faces


def visible(folder: Path) -> list[os.DirEntry[str]]:
    """A folder's entries, without hidden ones, in the same order on every machine."""
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in CLUTTER]
    return sorted(shown, key=lambda entry: comparable(entry.name))


def _image_folders(root: Path, notes: list[str]) -> dict[tuple[str, ...], list[str]]:
    """The image files of each folder that has any."""
    found: dict[tuple[str, ...], list[str]] = {}
    left_out: dict[str, list[str]] = {"files that are not images": [], "empty folders": []}

    def visit(folder: tuple[str, ...]) -> None:
        entries = visible(root.joinpath(*folder))
        if not entries:
            left_out["empty folders"].append("/".join(folder))
        for entry in entries:
            if entry.is_dir():
                if len(folder) == 2:
                    raise InputError(f"{entry.path} lies too deep: expected group/identity/image at most.")
                visit((*folder, entry.name))
            elif entry.name.lower().endswith(SUFFIXES):
                found.setdefault(folder, []).append(entry.name)
            elif folder:
                left_out["files that are not images"].append("/".join((*folder, entry.name)))

    visit(())
    left_out["images outside any identity's folder"] = found.pop((), [])
    if not found:
        raise InputError(
            f"{root} holds no set of faces. Expected a folder of images for each identity, a manifest.csv, "
            "a train.rec, .bin files, or the layout of LFW, RFW or IJB."
        )
    notes += [
        f"{root}: left out {kind} ({len(names):,}), such as {names[0]}."
        for kind, names in left_out.items()
        if names
    ]
    return found
