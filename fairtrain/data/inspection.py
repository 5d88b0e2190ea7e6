"""What a set holds, and what is wrong with it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from fairtrain.data.alignment import ALIGNED_SIZE
from fairtrain.data.faceset import UNKNOWN, FaceSet
from fairtrain.data.weights import describe_dominance
from fairtrain.errors import InputError

SAMPLE = 5000
MAX_LISTED_FAULTS = 10


@dataclass(frozen=True)
class Description:
    source: str
    images: int
    identities: int | None
    """None where the set does not say who is who."""
    group: str | None
    groups: dict[str, int]
    """The identities in each demographic group."""
    attributes: dict[str, dict[str, dict[str, int | None]]]
    """`identities` and `images`, for each value of each attribute."""
    pairs: int | None
    templates: int | None
    aligned_by_landmarks: bool
    checked: int
    """How many images were decoded."""
    sizes: dict[str, int]
    """How many of those have each stored size."""
    unreadable: int
    problems: list[str]
    notes: list[str]
    fingerprint: str


def describe(faces: FaceSet, full: bool = False) -> Description:
    """Count the whole set, and decode all of its images or else an even sample of them."""
    attributes: dict[str, dict[str, dict[str, int | None]]] = {}
    for name, value, people, images in faces.counts():
        counts = {"identities": people if faces.labelled else None, "images": images}
        attributes.setdefault(name, {})[value] = counts
    groups = attributes.get(faces.group or "", {})
    sample = (
        np.linspace(0, len(faces) - 1, len(faces) if full else min(SAMPLE, len(faces))).round().astype(int)
    )
    sizes, faults = _decode(faces, sample)
    problems = faults[:MAX_LISTED_FAULTS]
    if len(faults) > len(problems):
        problems.append(f"{len(faults) - len(problems):,} more images cannot be read.")
    listed = faces.pairs or faces.templates
    return Description(
        source=faces.source,
        images=len(faces),
        identities=len(faces.identities) if faces.labelled else None,
        group=faces.group,
        groups={
            value: n["identities"] for value, n in groups.items() if n["identities"] and value != UNKNOWN
        },
        attributes=attributes,
        pairs=len(listed.same) if listed else None,
        templates=len(np.unique(faces.templates.template)) if faces.templates else None,
        aligned_by_landmarks=faces.images.landmarks is not None,
        checked=len(sample),
        sizes=dict(sizes.most_common()),
        unreadable=len(faults),
        problems=problems + (_label_problems(faces) if faces.labelled else []),
        notes=[
            f"{note.removesuffix('.')}, such as {faces.examples[note]}." if note in faces.examples else note
            for note in faces.notes
        ]
        + describe_dominance(faces),
        fingerprint=faces.fingerprint,
    )


def _decode(faces: FaceSet, indices: np.ndarray) -> tuple[Counter[str], list[str]]:
    sizes: Counter[str] = Counter()
    faults = []
    for index in indices.tolist():
        try:
            faces.read([index], ALIGNED_SIZE)
            sizes["{}x{}".format(*faces.images.stored_size(faces.row(index)))] += 1
        except InputError as error:
            faults.append(str(error))
    return sizes, faults


def _label_problems(faces: FaceSet) -> list[str]:
    problems = []
    if len(single := np.flatnonzero(np.bincount(faces.labels) == 1)):
        problems.append(
            f"Identities with a single image: {len(single):,}, such as {faces.identities[single[0]]}."
        )
    hashes = faces.hashes
    order = np.argsort(hashes, kind="stable")
    repeats = np.flatnonzero(np.diff(hashes[order]) == 0)
    first, second = order[repeats], order[repeats + 1]
    differ = faces.labels[first] != faces.labels[second]
    for chosen, whose in ((differ, "another identity"), (~differ, "the same identity")):
        if chosen.any():
            a, b = (faces.images.name(faces.row(side[chosen][0])) for side in (first, second))
            problems.append(f"Copies of an image of {whose}: {chosen.sum():,}, such as {a} and {b}.")
    if faces.group:
        votes = faces.identity_attribute(faces.group)
        if len(mixed := faces.votes(faces.group).mixed):
            problems.append(
                f"Identities in more than one group: {len(mixed):,}, such as {faces.identities[mixed[0]]}. "
                "Each is counted in its commonest."
            )
        if unknown := np.count_nonzero(votes.codes < 0):
            problems.append(f"Identities without a group: {unknown:,}.")
        for code in np.flatnonzero(np.bincount(votes.codes[votes.codes >= 0]) == 1):
            problems.append(f'The group "{votes.names[code]}" has one identity, and so no impostor pairs.')
    return problems
