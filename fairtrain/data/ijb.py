"""IJB-B and IJB-C as insightface packages them."""

from pathlib import Path

import numpy as np

from fairtrain.data.alignment import ALIGNED_SIZE
from fairtrain.data.cache import Arrays, cached, digest, stamp
from fairtrain.data.faceset import FaceSet, Pairs, Templates
from fairtrain.data.files import FileImages, forward_slashes, pack_paths
from fairtrain.data.landmarks import set_landmarks
from fairtrain.data.links import present
from fairtrain.data.tables import number, read_integers, read_list, whole_number
from fairtrain.errors import InputError

MEMBERSHIP = "_face_tid_mid.txt"


def open_ijb(membership: Path) -> FaceSet:
    """The set that a file such as `meta/ijbc_face_tid_mid.txt` belongs to."""
    root, prefix = membership.parent.parent, membership.name.removesuffix(MEMBERSHIP)
    detections = membership.with_name(f"{prefix}_name_5pts_score.txt")
    pair_list = membership.with_name(f"{prefix}_template_pair_label.txt")
    for path in (detections, pair_list):
        if not present(path):
            raise InputError(f"{root} is incomplete: {path} is missing.")
    key = digest(stamp(membership), stamp(detections))
    meta = cached("ijb", key, lambda: _read_meta(membership, detections))
    images = FileImages(root / "loose_crop", meta["files"], membership)
    if not (images.sizes == ALIGNED_SIZE).all():
        set_landmarks(images, meta["detections"][:, :10], detections)
    template, media = meta["ids"].T
    ids, labels = np.unique(template, return_inverse=True)

    def load_pairs() -> tuple[Pairs, str]:
        listed = cached("ijb-pairs", digest(key, stamp(pair_list)), lambda: _read_pairs(pair_list, ids))
        return Pairs(listed["first"], listed["second"], listed["same"]), listed["digest"].item()

    templates = Templates(template, media, meta["detections"][:, 10], load_pairs)
    names = tuple(map(str, ids.tolist()))
    return FaceSet(
        images,
        labels,
        names,
        str(root),
        templates=templates,
        labelled=False,
        named=False,
        notes=meta["notes"].tolist(),
    )


def _read_meta(membership: Path, detections: Path) -> Arrays:
    notes: list[str] = []
    files, ids = [], []
    for where, (name, template, media) in read_list(membership, [3], notes):
        files.append(forward_slashes(name))
        ids.append((whole_number(template, where), whole_number(media, where)))
    values = np.empty((len(files), 11), np.float32)
    count = 0
    for count, (where, (name, *fields)) in enumerate(read_list(detections, [12], notes), 1):
        if count > len(files) or forward_slashes(name) != files[count - 1]:
            raise InputError(
                f"{where}: {name} is not at this place in {membership.name}, and the two must agree."
            )
        values[count - 1] = [number(text, where) for text in fields]
    if count < len(files):
        raise InputError(f"{detections} is incomplete: it has {count:,} of the {len(files):,} images.")
    return {
        "files": pack_paths(files),
        "ids": np.array(ids),
        "detections": values,
        "notes": np.array(notes, str),
    }


def _read_pairs(path: Path, templates: np.ndarray) -> Arrays:
    first, second, label = (listed := read_integers(path, 3, np.int32)).T
    for column, allowed, fault in (
        (first, templates, "is not a template of the set"),
        (second, templates, "is not a template of the set"),
        (label, [0, 1], "is neither 0 nor 1"),
    ):
        if not (known := np.isin(column, allowed)).all():
            raise InputError(f"{path}, pair {known.argmin() + 1:,}: {column[known.argmin()]} {fault}.")
    return {"first": first, "second": second, "same": label == 1, "digest": np.array([digest(listed)])}
