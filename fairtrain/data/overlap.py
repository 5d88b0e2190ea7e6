"""People and images that a training or validation set shares with a set that a run is judged on."""

import numpy as np

from fairtrain.data.faceset import FaceSet


def describe_overlap(seen: FaceSet, other: FaceSet, name: str, role: str = "training") -> list[str]:
    """A sentence on shared identity names, and one on byte-identical images, where there are any."""
    sentences = []
    named = seen.labelled and other.labelled
    if named and (shared := sorted(set(other.identities).intersection(seen.identities))):
        numbered = all(person.isdecimal() for person in shared)
        sentences.append(
            f'{len(shared):,} of the {len(other.identities):,} identities in the set "{name}" have the name '
            f"of a {role} identity, such as {', '.join(shared[:3])}."
            + (" The names are numbers, so they may stand for different people." if numbered else "")
        )
    known = np.sort(seen.hashes)  # np.isin takes many times as long on millions of distinct values
    copies = np.flatnonzero(known[np.searchsorted(known, other.hashes) % len(known)] == other.hashes)
    if len(copies):
        example = other.images.name(other.row(copies[0]))
        sentences.append(
            f'{len(copies):,} of the {len(other):,} images in the set "{name}" are also {role} images, '
            f"such as {example}."
        )
    return sentences
