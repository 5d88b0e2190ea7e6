"""The images of one epoch, in order."""

import numpy as np

from fairtrain.data.faceset import FaceSet
from fairtrain.errors import InputError


def require_groups(faces: FaceSet, reason: str) -> None:
    """Refuse a training set in which anyone lacks a group."""
    if not faces.group:
        raise InputError(f"{reason}, but the training set has no groups. Set data.group.")
    if unknown := np.count_nonzero(faces.identity_attribute(faces.group).codes < 0):
        raise InputError(
            f'{reason}, but {unknown:,} training identities have no "{faces.group}". '
            "Label them, or set data.group_shares, which leaves them out."
        )


def draw_epoch(faces: FaceSet, sampler: str, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` positions in the set. A shuffle repeats no image until it has used them all."""
    if sampler == "shuffle":
        passes = -(-count // len(faces))
        return np.concatenate([random.permutation(len(faces)) for _ in range(passes)])[:count]
    weights = np.ones(len(faces))
    if "identities" in sampler:
        weights /= np.bincount(faces.labels)[faces.labels]
    if "groups" in sampler:
        groups = faces.identity_attribute(str(faces.group)).codes[faces.labels]
        weights /= np.bincount(groups, weights)[groups]
    return random.choice(len(faces), count, p=weights / weights.sum())
