"""What the history says about a partition."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from fairtrain.data.faceset import FaceSet

SAMPLES = 8  # images kept for each subset
MOST_VALUES = 64  # an attribute with more would swell every checkpoint


def _cross_count(first: np.ndarray, second: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    known = (first >= 0) & (second >= 0)
    cells = first[known].astype(np.int64) * shape[1] + second[known]
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)


def agreement(first_C: np.ndarray, second_C: np.ndarray) -> float:
    """The share of identities that two partitions place alike, under the best renumbering of subsets."""
    from scipy.optimize import linear_sum_assignment

    counts = _cross_count(first_C, second_C, (first_C.max() + 1, second_C.max() + 1))
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / max(1, counts.sum()))


def makeup(partition_C: np.ndarray, subsets: int, faces: FaceSet) -> dict[str, dict[str, list[int]]]:
    """Identities in each subset, by the value of each category that people belong to, and of each two."""
    columns = {}
    for name in faces.categories():
        values, votes = list(faces.attributes[name].names), faces.votes(name)
        if len(values) <= MOST_VALUES and (name == faces.group or not votes.varies):
            columns[name] = votes.winners.astype(np.int64), values
    for (first, (left, lefts)), (second, (right, rights)) in itertools.combinations(list(columns.items()), 2):
        if len(lefts) * len(rights) <= MOST_VALUES:
            codes = np.where((left >= 0) & (right >= 0), left * len(rights) + right, -1)
            columns[f"{first} × {second}"] = codes, [f"{a} × {b}" for a in lefts for b in rights]
    return {
        name: dict(
            zip(values, _cross_count(codes, partition_C, (len(values), subsets)).tolist(), strict=True)
        )
        for name, (codes, values) in columns.items()
    }


def describe(
    partition_C: np.ndarray,
    subsets: int,
    earlier: Iterable[np.ndarray],
    faces: FaceSet,
    random: np.random.Generator,
) -> dict[str, Any]:
    members = [np.flatnonzero(partition_C == subset) for subset in range(subsets)]
    shown = [random.permutation(identities)[:SAMPLES] for identities in members]
    return {
        "sizes": [len(identities) for identities in members],
        "makeup": makeup(partition_C, subsets, faces),
        "agreement": [agreement(partition_C, other_C) for other_C in earlier],
        "samples": [[int(np.argmax(faces.labels == identity)) for identity in some] for some in shown],
    }
