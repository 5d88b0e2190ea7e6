"""Recognising what is at a path, and opening it with its side files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairtrain.data.alignment import ALIGNED_SIZE
from fairtrain.data.attributes import add_attributes
from fairtrain.data.bins import open_bins, race_of
from fairtrain.data.bupt import add_races, find_race_list
from fairtrain.data.faceset import CROSSED, Attribute, FaceSet
from fairtrain.data.folders import open_folder
from fairtrain.data.ijb import MEMBERSHIP, open_ijb
from fairtrain.data.landmarks import add_landmarks
from fairtrain.data.lfw import add_pairs, check_rfw_is_aligned, open_lfw, open_rfw
from fairtrain.data.links import present, visible
from fairtrain.data.manifests import open_manifest
from fairtrain.data.recordio import open_recordio
from fairtrain.data.repacked import open_repacked
from fairtrain.data.tables import column_name
from fairtrain.data.weights import describe_mixed
from fairtrain.errors import InputError

DEFAULT_GROUPS = ("race", "group")
SIZE_SAMPLE = 32


def open_faces(
    path: str | Path,
    group: str | Sequence[str] | None = None,
    *,
    attributes: Path | None = None,
    landmarks: Path | None = None,
    pairs: Path | None = None,
    race_codes: Sequence[str] | None = None,
    grouped: bool = True,
    labels_suffice: bool = False,
) -> FaceSet:
    """The set at `path`, in any supported layout. Unless `grouped`, the caller chooses the group.

    With `labels_suffice`, a manifest may have no paths. The other arguments are as in a study's `data`.
    """
    try:
        for given in filter(None, (path, attributes, landmarks, pairs)):
            present(Path(given))
        path = Path(path).resolve(strict=True)
        if not pairs:
            path = _main_file(path)
        faces = _open_layout(path, race_codes, labels_suffice)
        race_list = attributes if attributes and attributes.suffix.lower() == ".lst" else None
        if path.suffix.lower() == ".rec":
            race_list = race_list or find_race_list(faces, path)
        if race_list:
            faces = add_races(faces, race_list, race_codes)
        elif race_codes and not _is_repacked(path):
            raise InputError(f"race_codes has no effect, because {path} comes with no race list.")
        if landmarks:
            add_landmarks(faces, landmarks.resolve())
        if _is_rfw(path):
            check_rfw_is_aligned(faces)
        if pairs:
            faces = add_pairs(faces, pairs)
        if attributes and attributes != race_list:
            faces = add_attributes(faces, attributes.resolve())
        _note_sizes(faces)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    return with_group(faces, group or default_group(faces)) if grouped else faces


def default_group(faces: FaceSet) -> str | None:
    return next((name for name in DEFAULT_GROUPS if name in faces.attributes), None)


def group_parts(group: str | Sequence[str] | None) -> list[str]:
    """The attributes that a choice of group names."""
    return [column_name(name) for name in ([group] if isinstance(group, str) else group or ())]


def with_group(faces: FaceSet, group: str | Sequence[str] | None) -> FaceSet:
    """The set with that attribute, or those crossed, as its group. A listed pair has its first image's."""
    parts = group_parts(group)
    if not parts or (name := CROSSED.join(parts)) == faces.group:
        return faces
    attribute = Attribute.crossed([faces.attribute(part) for part in parts])
    faces = replace(faces, attributes=faces.attributes | {name: attribute})
    if not attribute.names:
        raise InputError(f'{faces.source} has no values for "{name}", so that cannot be its group.')
    notes = describe_mixed(attribute.as_groups(faces.labels, name, faces.source))
    pairs = faces.pairs and replace(faces.pairs, group=attribute.take(faces.pairs.first))
    return replace(faces, group=name, pairs=pairs).noting(*notes)


def _main_file(path: Path) -> Path:
    """The file or inner folder that defines the set, where the user has pointed near it."""
    if path.is_file():
        return path.with_suffix(".rec") if path.suffix.lower() == ".idx" else path
    for name in ("train.rec", "manifest.csv", "pairs.txt"):
        if present(path / name) and (path / name).is_file():
            return path / name
    if _is_rfw(path / "test"):
        return path / "test"
    packed = path if path.name == "rec_for_mxnet" else path / "rec_for_mxnet"
    inner = [Path(entry, "train.rec") for entry in visible(packed)] if present(packed) else []
    found = [*path.glob("[!.]*.rec"), *filter(present, inner), *path.glob(f"meta/[!.]*{MEMBERSHIP}")]
    found = found or ([] if _race_bins(path) else _bins(path))
    if len(found) > 1:
        raise InputError(f"{path} holds several sets. Point at one of: {', '.join(map(str, sorted(found)))}.")
    return found[0] if found else path


def _is_rfw(path: Path) -> bool:
    return (path / "txts").is_dir() and (path / "data").is_dir()


def _is_repacked(path: Path) -> bool:
    return (path / "data/index.txt").is_file() if path.is_dir() else path.suffix.lower() == ".zip"


def _bins(folder: Path) -> list[Path]:
    """The `.bin` files of a folder, unless they merely lie among the folders of identities."""
    bins = sorted(folder.glob("[!.]*.bin"))
    return bins if bins and not any(entry.is_dir() for entry in visible(folder)) else []


def _race_bins(folder: Path) -> list[Path]:
    return [file for file in _bins(folder) if race_of(file)]


def _open_layout(path: Path, race_codes: Sequence[str] | None, labels_suffice: bool) -> FaceSet:
    if _is_repacked(path):
        return open_repacked(path, race_codes)
    if _is_rfw(path):
        return open_rfw(path)
    if path.is_dir():
        return open_bins(bins, path) if (bins := _race_bins(path)) else open_folder(path)
    if path.name.endswith(MEMBERSHIP):
        return open_ijb(path)
    match path.suffix.lower():
        case ".rec":
            return open_recordio(path)
        case ".bin":
            return open_bins([path], path)
        case ".txt" if "pairs" in path.name.lower():
            return open_lfw(path)
        case ".csv" | ".tsv" | ".txt":
            return open_manifest(path, labels_suffice)
    raise InputError(
        f"{path} is not a set of faces. Give a folder, a .csv manifest, a .rec, a .bin or a pairs.txt."
    )


def _note_sizes(faces: FaceSet) -> None:
    if faces.images.landmarks is not None or not faces.images.readable:
        return
    sample = np.unique(np.linspace(0, len(faces.images) - 1, SIZE_SAMPLE).astype(int))
    if odd := sorted(
        {faces.images.stored_size(row) for row in sample.tolist()} - {(ALIGNED_SIZE, ALIGNED_SIZE)}
    ):
        faces.notes.append(
            f"The set has images of {odd[0][0]}x{odd[0][1]}, not the usual aligned "
            f"{ALIGNED_SIZE}x{ALIGNED_SIZE}. They are resized to the network's input as they are; "
            "give `landmarks` if they need aligning."
        )
