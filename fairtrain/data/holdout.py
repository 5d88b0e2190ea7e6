"""Drawing the people and images that are scored."""

import numpy as np

from fairtrain.data.faceset import FaceSet
from fairtrain.data.settings import FileData
from fairtrain.data.shares import apportion, only_people, shuffled_groups
from fairtrain.errors import InputError

# Test comes before validation, so that it gets the odd person of a small group.
ORDER = ("train", "test", "validation")


def divide(faces: FaceSet, shares: dict[str, float], settings: FileData) -> dict[str, np.ndarray]:
    """Which identities are in each split. Each group is divided apart, and training gets what caps leave."""
    total = len(faces.identities)
    chosen = {name: np.zeros(total, bool) for name in ORDER}
    if shares["train"] == 1:
        return chosen | {"train": np.ones(total, bool)}
    groups = list(shuffled_groups(faces, settings.split_seed).values())

    def counts(test: float, validation: float) -> np.ndarray:
        return np.array([apportion(len(each), (1 - validation - test, test, validation)) for each in groups])

    held, most = (shares["test"], shares["validation"]), settings.most_held_out
    whole, capped = counts(*held), counts(*(min(share, most / total) for share in held))
    spared = np.minimum(whole, min(settings.min_held_out, most // len(groups)))
    tests, validations = (_raised(capped[:, column], spared[:, column]) for column in (1, 2))
    for people, test, validation in zip(groups, tests, validations, strict=True):
        cuts = np.split(people, [len(people) - test - validation, len(people) - validation])
        for name, piece in zip(ORDER, cuts, strict=True):
            chosen[name][piece] = True
    for name, share in shares.items():
        if share and (count := chosen[name].sum()) < 2:
            raise InputError(
                f"{faces.source} has {total} identities to split, of which data.split leaves {count} "
                f"for {name}. It needs at least 2: change the shares, or give a separate set."
            )
    return chosen


def _raised(counts: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The counts raised to `least`, at the cost of those that have most to spare."""
    raised = np.maximum(counts, least)
    for _ in range(min((raised - counts).sum(), (raised - least).sum())):
        raised[np.argmax(raised - least)] -= 1
    return raised


def at_most(faces: FaceSet, most: int, seed: int) -> FaceSet:
    """The set with no more than that many images of any person."""
    sizes = np.bincount(faces.labels)
    if sizes.max() <= most:
        return faces
    order = np.lexsort((np.random.default_rng([seed, 1]).random(len(faces)), faces.labels))
    rank = np.arange(len(faces)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return faces.subset(np.sort(order[rank < most]))


def cap_images(faces: FaceSet, most: int, seed: int) -> FaceSet:
    """Pairs grow with the square of a person's images, so a celebrity would otherwise decide the score."""
    if (kept := at_most(faces, most, seed)) is faces:
        return faces
    return kept.noting(
        f"Each person is scored on at most {most:,} images: {len(kept):,} of the {len(faces):,}."
    )


def equal_groups(faces: FaceSet, seed: int) -> FaceSet:
    groups = [people for code, people in shuffled_groups(faces, seed).items() if code >= 0]
    if not groups or not faces.labelled:
        raise InputError(f"equal_groups needs identities and groups, and {faces.source} does not have both.")
    smallest = min(map(len, groups))
    drawn = only_people(faces, np.concatenate([people[:smallest] for people in groups]))
    return drawn.noting(f"{smallest} identities were drawn from each group, to make them equal.")
