"""CSV manifests: a row for each image, with its `path`, `identity` and any attributes."""

from pathlib import Path

import numpy as np

from fairtrain.data.attributes import table_attributes
from fairtrain.data.cache import Arrays, cached, digest, stamp
from fairtrain.data.faceset import Attribute, FaceSet
from fairtrain.data.files import FileImages, forward_slashes, pack_paths
from fairtrain.data.images import AbsentImages
from fairtrain.data.landmarks import LANDMARK_COLUMNS, set_landmarks, table_landmarks
from fairtrain.data.tables import read_table
from fairtrain.errors import InputError


def open_manifest(path: Path, labels_suffice: bool = False) -> FaceSet:
    """With `labels_suffice`, the table may have no paths."""
    parsed = cached(
        "manifest", digest(path, stamp(path), labels_suffice), lambda: _parse(path, labels_suffice)
    )
    images = (
        FileImages(path.parent, parsed["paths"], path)
        if "paths" in parsed
        else AbsentImages(path, len(parsed["codes0"]))
    )
    if "landmarks" in parsed and isinstance(images, FileImages):
        set_landmarks(images, parsed["landmarks"], path)
    attributes = {
        name: Attribute(parsed[f"codes{column}"], tuple(parsed[f"names{column}"].tolist()), doubt)
        for column, (name, doubt) in enumerate(parsed["columns"].tolist())
    }
    people = attributes.pop("identity")
    labels = people.codes.astype(np.int64)
    return FaceSet(images, labels, people.names, str(path), attributes, notes=parsed["notes"].tolist())


def _parse(path: Path, labels_suffice: bool) -> Arrays:
    table = read_table(path, required=("identity",) if labels_suffice else ("path", "identity"))
    rows: dict[str, int] = {}
    for row, image in enumerate(map(forward_slashes, table.filled("path") if "path" in table else ())):
        if rows.setdefault(image, row) != row:
            raise InputError(f"{table.where(row)}: {image} is already on line {table.lines[rows[image]]}.")
    notes: list[str] = []
    columns = {"identity": table.identities()} | table_attributes(table, notes)
    doubts = np.array([(name, attribute.doubt) for name, attribute in columns.items()])
    parsed = {"columns": doubts, "notes": np.array(notes, str)}
    parsed |= {"paths": pack_paths(rows)} if "path" in table else {}
    for column, attribute in enumerate(columns.values()):
        parsed |= {f"codes{column}": attribute.codes, f"names{column}": np.array(attribute.names, str)}
    if any(name in table for name in LANDMARK_COLUMNS):
        parsed["landmarks"] = table_landmarks(table)
    return parsed
