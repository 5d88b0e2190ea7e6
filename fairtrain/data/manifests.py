"""CSV manifests: a row for each image, with its `path`, `identity` and any attributes."""

from pathlib import Path

from fairtrain.data.attributes import table_attributes
from fairtrain.data.faceset import FaceSet
from fairtrain.data.files import FileImages, forward_slashes, named_faces
from fairtrain.data.landmarks import LANDMARK_COLUMNS, set_landmarks, table_landmarks
from fairtrain.data.tables import read_table
from fairtrain.errors import InputError


def open_manifest(path: Path) -> FaceSet:
    table = read_table(path, required=("path", "identity"))
    people = table.filled("identity")
    rows: dict[str, int] = {}
    for row, image in enumerate(map(forward_slashes, table.filled("path"))):
        if rows.setdefault(image, row) != row:
            raise InputError(f"{table.where(row)}: {image} is already on line {table.lines[rows[image]]}.")
    images = FileImages(path.parent, list(rows), path)
    if any(name in table for name in LANDMARK_COLUMNS):
        set_landmarks(images, table_landmarks(table), path)
    faces = named_faces(images, people, path)
    faces.attributes.update(table_attributes(table, faces.notes))
    return faces
