"""Which of the training people and images are used: enough of each person, and a share of each group."""

import numpy as np

from fairtrain.data.faceset import FaceSet
from fairtrain.data.holdout import at_most
from fairtrain.data.names import comparable
from fairtrain.data.settings import DataSettings
from fairtrain.data.shares import apportion, only_people, shuffled_groups
from fairtrain.errors import InputError, suggest


def select(faces: FaceSet, settings: DataSettings, seed: int) -> FaceSet:
    """The training set that the settings ask for. A smaller draw is always part of a larger one."""
    chosen = only_people(faces, np.bincount(faces.labels) >= settings.min_images)
    if len(chosen.identities) < 2 and chosen is not faces:
        raise InputError(
            f"data.min_images is {settings.min_images}, and only {len(chosen.identities)} of the "
            f"{len(faces.identities):,} training identities have that many. Training needs at least 2."
        )
    if settings.max_images:
        chosen = at_most(chosen, settings.max_images, seed)
    if settings.group_shares or settings.max_identities:
        chosen = only_people(chosen, _draw_people(chosen, settings, seed))
    if chosen is faces:
        return faces
    return chosen.noting(
        f"Training uses {len(chosen):,} images of {len(chosen.identities):,} identities, "
        f"out of {len(faces):,} of {len(faces.identities):,}."
    )


def _draw_people(faces: FaceSet, settings: DataSettings, seed: int) -> np.ndarray:
    groups = shuffled_groups(faces, seed)
    sizes = np.array([len(people) for people in groups.values()])
    shares = _shares(faces, list(groups), sizes, settings.group_shares)
    limits = np.divide(sizes, shares, out=np.full(len(sizes), np.inf), where=shares > 0)
    total = int(np.round(limits.min(), 6))
    wanted = settings.max_identities or total
    if total < wanted and settings.group_shares:
        scarce = faces.attribute(str(faces.group)).names[list(groups)[limits.argmin()]]
        raise InputError(
            f'data.max_identities is {wanted:,}, but with these group_shares "{scarce}" has people '
            f"for only {total:,}. Lower it, so that rows with other shares train on as many people."
        )
    counts = apportion(min(total, wanted), shares.tolist())
    return np.concatenate([people[:count] for people, count in zip(groups.values(), counts, strict=True)])


def _shares(faces: FaceSet, codes: list[int], sizes: np.ndarray, given: dict[str, float]) -> np.ndarray:
    """The groups that are not named divide the rest as they occur."""
    if not given:
        return sizes / sizes.sum()
    if not faces.group:
        raise InputError("data.group_shares is set, but the training set has no groups. Set data.group.")
    names = faces.attribute(faces.group).names
    places = {names[code]: place for place, code in enumerate(codes) if code >= 0}
    shares, free = np.zeros(len(codes)), np.array(codes) >= 0
    for name, share in given.items():
        if (place := places.get(comparable(name))) is None:
            raise InputError(
                f'data.group_shares has "{name}", which is no group of the training set. '
                + suggest(name, places)
            )
        shares[place], free[place] = share, False
    rest = round(1 - shares.sum(), 6)
    if rest < 0 or (rest > 0 and not free.any()):
        raise InputError(f"data.group_shares add up to {shares.sum():g}, and must add up to 1.")
    shares[free] = rest * sizes[free] / sizes[free].sum()
    return shares
