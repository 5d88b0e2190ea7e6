"""Attribute tables, which add columns such as race or gender to a set of any kind."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fairtrain.data.faceset import Attribute, FaceSet
from fairtrain.data.landmarks import LANDMARK_COLUMNS
from fairtrain.data.matching import require_all, rows_by_identity, rows_by_path
from fairtrain.data.names import LOCATION
from fairtrain.data.tables import Table, read_table
from fairtrain.errors import InputError

LABEL_SOURCE = "label_source"
NOT_ATTRIBUTES = ("path", "identity", LABEL_SOURCE, *LANDMARK_COLUMNS)
MAX_SOURCES = 3  # more are a remark on each row, which may name people


def table_attributes(table: Table, notes: list[str]) -> dict[str, Attribute]:
    """The table's attribute columns, with a value for each row. `notes` is told who made the labels."""
    attributes = {name: table.attribute(name) for name in table.columns if name not in NOT_ATTRIBUTES}
    sources = {LOCATION.sub("…", source) for source in set(table.columns.get(LABEL_SOURCE, ()))} - {""}
    if len(sources) > MAX_SOURCES:
        modelled = any("model" in source for source in sources)
        sources = {f"from {len(sources):,} sources" + (", models among them" if modelled else "")}
    notes += [f"Attributes ({', '.join(attributes)}): {source}." for source in sorted(sources)]
    return attributes


def add_attributes(faces: FaceSet, path: Path) -> FaceSet:
    """The set with a table's columns, joined on `path` if the table has it, or else on `identity`."""
    table = read_table(path, required=("identity|path",))
    if "path" in table:
        rows = rows_by_path(faces, table)
        if "identity" in table and not faces.labelled and rows.max() >= 0:
            faces, rows = _identify(faces, table, rows)
        require_all(rows, faces, path, by_identity=False)
    elif faces.labelled:
        rows = rows_by_identity(faces, table)
        require_all(rows, faces, path, by_identity=True)
        rows = rows[faces.labels]
    else:
        raise InputError(f"{path} lists identities, but {faces.source} has none. List its images by path.")
    added = {name: values.take(rows) for name, values in table_attributes(table, faces.notes).items()}
    return replace(faces, attributes=faces.attributes | added)


def _identify(faces: FaceSet, table: Table, rows: np.ndarray) -> tuple[FaceSet, np.ndarray]:
    """Give a set without identities, such as IJB-C, those of the table, which may cover only part of it."""
    listed = np.flatnonzero(rows >= 0)
    if len(listed) < len(set(table["path"])):
        raise InputError(
            f"{table.path}: only {len(listed):,} of its {len(table):,} images are in {faces.source}."
        )
    if len(listed) < len(faces):
        faces.notes.append(
            f"Only the {len(listed):,} of {len(faces):,} images that the attribute table lists are used."
        )
        faces, rows = faces.subset(listed), rows[listed]
    people = table.identities().take(rows)
    labels = people.codes.astype(np.int64)
    return replace(faces, labels=labels, identities=people.names, labelled=True, named=True), rows
