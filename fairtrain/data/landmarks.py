"""Reading and checking the five points by which images are aligned."""

from pathlib import Path

import numpy as np

from fairtrain.data.faceset import FaceSet
from fairtrain.data.files import FileImages
from fairtrain.data.matching import require_all, rows_by_path
from fairtrain.data.tables import Table, read_table
from fairtrain.errors import InputError

LANDMARK_COLUMNS = tuple(f"{axis}{point}" for point in range(1, 6) for axis in "xy")


def table_landmarks(table: Table) -> np.ndarray:
    if missing := [name for name in LANDMARK_COLUMNS if name not in table]:
        raise InputError(f"{table.path} has some of the landmark columns, but not {', '.join(missing)}.")
    return np.column_stack([table.numbers(name) for name in LANDMARK_COLUMNS])


def add_landmarks(faces: FaceSet, path: Path) -> None:
    table = read_table(path, required=("path", *LANDMARK_COLUMNS))
    rows = rows_by_path(faces, table)
    require_all(rows, faces, path, by_identity=False)
    assert isinstance(faces.images, FileImages)
    set_landmarks(faces.images, table_landmarks(table)[rows], path)


def set_landmarks(images: FileImages, values: np.ndarray, origin: Path) -> None:
    """Have the images aligned by a row of x1, y1, ... x5, y5 each, unless those cannot be theirs."""
    points = values.reshape(-1, 5, 2).astype(np.float32)
    # One face may reach past its image's edge, or be turned to the side. Most of a set cannot.
    outside = ((points < -1) | (points > images.sizes[:, None, :])).any(axis=(1, 2))
    if outside.mean() > 0.5:
        raise InputError(
            f"{origin}: most landmarks lie outside their images, "
            f"as for {images.name(int(outside.argmax()))}. "
            "They must be in pixels of these very files; have the images been aligned or resized since?"
        )
    if len(flat := np.flatnonzero(np.ptp(points, axis=1).max(axis=1) < 2)):
        raise InputError(f"{origin}: the landmarks of {images.name(int(flat[0]))} span less than two pixels.")
    across, down = points[:, 1] - points[:, 0], points[:, 3:].mean(axis=1) - points[:, :2].mean(axis=1)
    if np.mean(across[:, 0] * down[:, 1] <= across[:, 1] * down[:, 0]) > 0.5:
        raise InputError(
            f"{origin}: the landmarks are not in the order left eye, right eye, nose, left and right mouth "
            "corner, with left and right as seen in the image."
        )
    images.landmarks = points
