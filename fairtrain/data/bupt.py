"""The race lists of BUPT-Balancedface and BUPT-Globalface, whose `.rec` files hold no races."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairtrain.data.cache import Arrays, cached, digest, stamp
from fairtrain.data.faceset import Attribute, FaceSet
from fairtrain.data.links import present
from fairtrain.data.matching import require_all
from fairtrain.data.tables import read_list, whole_number
from fairtrain.errors import InputError

BUPT_RACES = ("Caucasian", "Indian", "Asian", "African")


def add_races(faces: FaceSet, path: Path, races: Sequence[str] | None) -> FaceSet:
    """The set with the attribute `race`, from lines of `image path, label, race code` joined on the label."""
    labels, codes, lines = _votes(path)
    # The commonest code of each label goes last, and so stays.
    order = np.lexsort((-codes, lines))
    code_of = dict(zip(map(str, labels[order].tolist()), codes[order].tolist(), strict=True))
    found = np.array([code_of.get(name, -1) for name in faces.identities])
    require_all(found, faces, path, by_identity=True)
    if mixed := len(labels) - len(code_of):
        faces.notes.append(
            f"The race list gives {mixed:,} identities a second race; each keeps its commonest."
        )
    if lines.sum() != len(faces):
        faces.notes.append(f"The race list has {lines.sum():,} images, and the set has {len(faces):,}.")
    return with_races(faces, found, races or BUPT_RACES, path)


def find_race_list(faces: FaceSet, rec: Path) -> Path | None:
    """The race list beside a `.rec`, or the one a folder up if it mostly describes this set."""
    # Every set counts its labels from 0, so only their numbers of images tell two sets apart.
    ours = set(zip(faces.identities, np.bincount(faces.labels).tolist(), strict=True))

    def likeness(path: Path) -> float:
        labels, _, lines = _votes(path)
        theirs = set(zip(map(str, labels.tolist()), lines.tolist(), strict=True))
        return len(ours & theirs) / len(ours | theirs)

    for folder, least in ((rec.parent, 0), (rec.parent.parent, 0.5)):
        lists = [path for path in sorted(folder.glob("[!.]*.lst")) if present(path) and _is_race_list(path)]
        if lists and likeness(best := max(lists, key=likeness)) >= least:
            return best
    return None


def _is_race_list(path: Path) -> bool:
    """The packing scripts' own lists share the suffix, but start with a number and not with a path."""
    try:
        _, (image, label, code) = next(read_list(path, [3], []))
    except InputError:
        return False
    return not image.isdecimal() and label.isdecimal() and code.isdecimal()


def _votes(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct labels and race codes in the list, and how many lines have each combination."""

    def build() -> Arrays:
        cells = (whole_number(text, where) for where, row in read_list(path, [3], []) for text in row[1:])
        pairs = np.fromiter(cells, np.int64).reshape(-1, 2)
        ballots, lines = np.unique(pairs[:, 0] << 32 | pairs[:, 1], return_counts=True)
        return {"labels": ballots >> 32, "codes": ballots & 0xFFFFFFFF, "lines": lines}

    votes = cached("races", digest(stamp(path)), build)
    return votes["labels"], votes["codes"], votes["lines"]


def with_races(faces: FaceSet, codes: np.ndarray, races: Sequence[str], origin: object) -> FaceSet:
    """The set with the attribute `race`, from a code for each identity, and a note of what the codes mean."""
    if codes.max() >= len(races):
        raise InputError(
            f"{origin} has the race code {codes.max()}, but race_codes names only 0 to {len(races) - 1}."
        )
    counts = np.bincount(codes, minlength=len(races))
    mapping = ", ".join(f"{code} {race} ({counts[code]:,})" for code, race in enumerate(races))
    faces.notes.append(f"Race codes, with identities: {mapping}. Set race_codes if yours differ.")
    return replace(
        faces, attributes=faces.attributes | {"race": Attribute.of(races).take(codes).take(faces.labels)}
    )
