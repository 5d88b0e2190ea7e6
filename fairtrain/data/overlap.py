"""People and images that a training set shares with a set it is judged on."""

import numpy as np

from fairtrain.data.faceset import FaceSet


def describe_overlap(train: FaceSet, other: FaceSet, name: str) -> list[str]:
    """A sentence on shared identity names, and one on byte-identical images, where there are any."""
    sentences = []
    if other.labelled and (shared := sorted(set(other.identities).intersection(train.identities))):
        numbered = all(person.isdecimal() for person in shared)
        sentences.append(
            f'{len(shared):,} of the {len(other.identities):,} identities in the set "{name}" have the name '
            f"of a training identity, such as {', '.join(shared[:3])}."
            + (" The names are numbers, so they may stand for different people." if numbered else "")
        )
    known = np.sort(train.hashes)  # np.isin takes many times as long on millions of distinct values
    copies = np.flatnonzero(known[np.searchsorted(known, other.hashes) % len(known)] == other.hashes)
    if len(copies):
        example = other.images.name(other.row(copies[0]))
        sentences.append(
            f'{len(copies):,} of the {len(other):,} images in the set "{name}" are also training images, '
            f"such as {example}."
        )
    return sentences
