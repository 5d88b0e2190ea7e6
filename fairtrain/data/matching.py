"""Finding each image's row in a side table."""

import posixpath
from collections.abc import Sequence

import numpy as np

from fairtrain.data.faceset import FaceSet
from fairtrain.data.files import FileImages, forward_slashes
from fairtrain.data.names import comparable, folded
from fairtrain.data.tables import Table
from fairtrain.errors import InputError


def rows_by_identity(faces: FaceSet, table: Table) -> np.ndarray:
    """The table's row for each identity, or -1."""
    return _look_up(
        list(map(folded, faces.identities)), list(map(folded, table.filled("identity"))), table, "identity"
    )


def rows_by_path(faces: FaceSet, table: Table) -> np.ndarray:
    """The table's row for each image, or -1.

    Paths may start from the table's folder or from the set's, or be bare file names if those are unique.
    """
    images = faces.images
    if not isinstance(images, FileImages):
        raise InputError(
            f"{table.path} lists images by path, but those of {faces.source} are not separate files."
        )
    ours = [comparable(forward_slashes(images.name(row))) for row in range(len(images))]
    listed = [forward_slashes(path) for path in table.filled("path")]
    attempts = [
        _look_up(
            ours, [comparable(posixpath.normpath(posixpath.join(start, path))) for path in listed], table
        )
        for start in dict.fromkeys([table.path.parent, images.root])
    ]
    names = [posixpath.basename(path) for path in ours]
    if len(set(names)) == len(names) and not any("/" in path for path in listed):
        attempts.append(_look_up(names, [comparable(path) for path in listed], table))
    return max(attempts, key=lambda rows: np.count_nonzero(rows >= 0))


def require_all(rows: np.ndarray, faces: FaceSet, listing: object, by_identity: bool) -> None:
    """Refuse a listing that has no row for some of the set's identities, or of its images."""
    if len(missing := np.flatnonzero(rows < 0)):
        kind = "identities" if by_identity else "images"
        example = faces.identities[missing[0]] if by_identity else faces.images.name(int(missing[0]))
        raise InputError(
            f"{listing} lacks {len(missing):,} of the {len(rows):,} {kind} "
            f'in {faces.source}, such as "{example}". Each needs a row, and names are compared as text.'
        )


def _look_up(ours: Sequence[str], listed: Sequence[str], table: Table, on: str = "path") -> np.ndarray:
    others = [column for name, column in table.columns.items() if name != on]
    rows: dict[str, int] = {}
    for row, key in enumerate(listed):
        earlier = rows.setdefault(key, row)
        if earlier != row and any(column[earlier] != column[row] for column in others):
            raise InputError(
                f'{table.where(row)}: "{table[on][row]}" has other values on line {table.lines[earlier]}.'
            )
    return np.array([rows.get(key, -1) for key in ours], np.int64)
