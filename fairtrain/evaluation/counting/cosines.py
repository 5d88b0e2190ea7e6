"""Cosines that are the same however, and wherever, they are computed.

A threshold is itself a score, so rounding must never decide on which side of it a pair falls. Unit vectors
are therefore rounded to multiples of 2^-26. Every product and partial sum of two of them is then a multiple
of 2^-52 below 2, which float64 holds exactly, so the order of summation no longer matters.
"""

from typing import Any

import numpy as np

from fairtrain.errors import InputError

_GRID = 2.0**26
_ROWS = 512
# Scoring one listed pair costs about as much as this many entries of a matrix product.
_PAIR_COST = 24


def as_array(values: Any) -> np.ndarray:
    """A NumPy array of a sequence, or of a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return (values.float() if values.is_floating_point() and values.itemsize < 4 else values).numpy()
    return np.asarray(values)


def as_matrix(embeddings: Any) -> np.ndarray:
    embeddings = as_array(embeddings)
    if embeddings.ndim != 2 or embeddings.size == 0 or embeddings.dtype.kind not in "fiu":
        raise InputError(
            "Embeddings must be a matrix of numbers with a row for each image, "
            f"not {embeddings.dtype} of shape {embeddings.shape}."
        )
    return embeddings


def unit_rows(embeddings: Any, order: np.ndarray | None = None) -> np.ndarray:
    """The rows normalised and rounded to the grid, in float32. Refuses rows that have no direction."""
    embeddings = as_matrix(embeddings)
    largest = np.maximum(embeddings.max(1).astype(float), -embeddings.min(1).astype(float))
    for bad, problem in ((~np.isfinite(largest), "NaN or infinite values"), (largest == 0, "only zeros")):
        if bad.any():
            raise InputError(
                f"Row {bad.argmax()} of the embeddings (counting from 0) holds {problem}; "
                f"{bad.sum():,} of {len(bad):,} rows do."
            )
    unit = np.empty(embeddings.shape, np.float32)
    for start in range(0, len(unit), _ROWS):
        part = slice(start, start + _ROWS) if order is None else order[start : start + _ROWS]
        rows = embeddings[part] / largest[part, None]
        rows *= _GRID / np.sqrt(np.vecdot(rows, rows))[:, None]
        unit[start : start + _ROWS] = np.rint(rows, out=rows) / _GRID
    return unit


def cosine_matrix(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Every unit row of `left` against every one of `right`."""
    return np.asarray(left, float) @ np.asarray(right, float).T


def cosines(unit: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosines of the listed pairs of unit rows."""
    if len(first) == 0:
        return np.empty(0)
    (rows, row_of), (columns, column_of) = _covering(first), _covering(second)
    if (int(row_of.max()) + 1) * (int(column_of.max()) + 1) < _PAIR_COST * len(first):
        return cosine_matrix(unit[rows], unit[columns])[row_of, column_of]
    scores = np.empty(len(first))
    for start in range(0, len(first), _ROWS):
        part = slice(start, start + _ROWS)
        np.einsum("pd,pd->p", unit[first[part]], unit[second[part]], dtype=float, out=scores[part])
    return scores


def _covering(indices: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
    """Rows that include all those listed, and where each is among them. A slice spares copying them."""
    lowest = int(indices.min())
    offsets = indices - lowest
    present = np.bincount(offsets) > 0
    if 2 * np.count_nonzero(present) > len(present):
        return slice(lowest, lowest + len(present)), offsets
    return np.flatnonzero(present) + lowest, (np.cumsum(present) - 1)[offsets]
