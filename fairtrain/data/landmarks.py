"""Reading and checking the five points by which images are aligned."""

from pathlib import Path

import numpy as np

from fairtrain.data.faceset import FaceSet
from fairtrain.data.files import FileImages
from fairtrain.data.matching import require_all, rows_by_path
from fairtrain.data.pixels import FIRST_SIDEWAYS, UPRIGHT
from fairtrain.data.tables import Table, read_table
from fairtrain.errors import InputError

LANDMARK_COLUMNS = tuple(f"{axis}{point}" for point in range(1, 6) for axis in "xy")
MIRRORING = (2, 4, 5, 7)  # EXIF orientations
OTHER_SIDE = [1, 0, 2, 4, 3]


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
    points = _as_displayed(values.reshape(-1, 5, 2).astype(np.float32), images, origin)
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
    if _mirrored(points).mean() > 0.5:
        raise InputError(
            f"{origin}: the landmarks are not in the order left eye, right eye, nose, left and right mouth "
            "corner, with left and right as seen in the image."
        )
    images.landmarks = points


def _as_displayed(points: np.ndarray, images: FileImages, origin: Path) -> np.ndarray:
    """Landmarks in the pixels of the images as their EXIF data turns them.

    OpenCV turns an image on reading and Pillow does not, so detectors give either. The right reading is the
    one in which the face is upright.
    """
    rows = np.flatnonzero(images.orientations != UPRIGHT)
    given, sizes = points[rows], images.sizes[rows]
    turned = _turn(given, images.orientations[rows], sizes)
    fits_given, fits_turned = (_upright(each) & ~_mirrored(each) for each in (given, turned))
    displayed, stored = fits_given & ~fits_turned, fits_turned & ~fits_given
    # An image that does not tell, such as one that is only mirrored, follows the rest if they agree.
    if len(open_rows := rows[displayed == stored]) and displayed.any() == stored.any():
        raise InputError(
            f"{origin}: {images.name(int(open_rows[0]))} is turned or mirrored by its EXIF data, and its "
            "landmarks do not show whether they were found before or after that. Save the image without an "
            "EXIF orientation, as its landmarks have it."
        )
    if stored.any():
        points[rows[~displayed]] = turned[~displayed]
    return points


def _turn(points: np.ndarray, orientations: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Where points of stored images lie in the upright ones, whose sizes are given."""
    points = np.where((orientations >= FIRST_SIDEWAYS)[:, None, None], points[:, :, ::-1], points)
    flipped = np.column_stack([np.isin(orientations, (2, 3, 6, 7)), np.isin(orientations, (3, 4, 7, 8))])
    points = np.where(flipped[:, None], sizes[:, None].astype(np.float32) - 1 - points, points)
    swapped = np.isin(orientations, MIRRORING) & _mirrored(points)
    return np.where(swapped[:, None, None], points[:, OTHER_SIDE], points)


def _down(points: np.ndarray) -> np.ndarray:
    """From between the eyes to the middle of the mouth."""
    return points[:, 3:].mean(axis=1) - points[:, :2].mean(axis=1)


def _upright(points: np.ndarray) -> np.ndarray:
    down = _down(points)
    return down[:, 1] > np.abs(down[:, 0])


def _mirrored(points: np.ndarray) -> np.ndarray:
    across, down = points[:, 1] - points[:, 0], _down(points)
    return across[:, 0] * down[:, 1] <= across[:, 1] * down[:, 0]
