"""Dividing people by shares."""

from collections.abc import Sequence

import numpy as np

from fairtrain.data.faceset import FaceSet


def apportion(total: int, shares: Sequence[float], at_least: int = 0) -> np.ndarray:
    """Whole numbers that add up to `total`, by largest remainder. A tie goes to the earlier share."""
    exact = np.round(np.array(shares) * (total / sum(shares)), 9)
    counts = exact.astype(np.int64)
    counts[np.argsort(np.round(counts - exact, 9), kind="stable")[: total - counts.sum()]] += 1
    raised = np.maximum(counts, at_least)
    raised[raised.argmax()] -= raised.sum() - total
    return raised


def shuffled_groups(faces: FaceSet, seed: int) -> dict[int, np.ndarray]:
    """The identities of each group code, in a seeded order. Those without a group are under -1."""
    count = len(faces.identities)
    codes = faces.identity_attribute(faces.group).codes if faces.group else np.full(count, -1)
    order = np.random.default_rng(seed).permutation(count)
    return {int(code): order[codes[order] == code] for code in np.unique(codes)}


def only_people(faces: FaceSet, people: np.ndarray) -> FaceSet:
    """All the images of those identities, given as positions or as a mask."""
    chosen = np.zeros(len(faces.identities), bool)
    chosen[people] = True
    return faces if chosen.all() else faces.subset(np.flatnonzero(chosen[faces.labels]))
