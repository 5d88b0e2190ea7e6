"""Notes on how people weigh in a set's scores."""

import numpy as np

from fairtrain.data.faceset import Attribute, FaceSet
from fairtrain.data.votes import Votes

MIN_PEOPLE = 4  # among fewer, one is bound to have a large share
FEW = 0.1


def describe_mixed(votes: Votes) -> list[str]:
    if not (count := len(votes.mixed)):
        return []
    return [f"{count:,} of the identities have several groups, and count in their most common one."]


def describe_dominance(faces: FaceSet) -> list[str]:
    if not faces.labelled:
        return []
    return dominant_people(faces.labels, faces.attribute(faces.group) if faces.group else None)


def dominant_people(labels: np.ndarray, groups: Attribute | None) -> list[str]:
    """A sentence if a few people supply over half of the genuine pairs of a group, or of a set with none."""
    sizes = np.bincount(labels)
    pairs = {"the set": sizes * (sizes - 1) // 2}
    if groups is not None:
        codes = Votes(labels, groups.codes).winners
        pairs = {f'"{name}"': pairs["the set"][codes == code] for code, name in enumerate(groups.names)}
    found = []
    for name, counts in pairs.items():
        if (people := np.count_nonzero(counts)) >= MIN_PEOPLE:
            shares = np.sort(counts)[::-1].cumsum() / counts.sum()
            few = int(np.argmax(shares > 0.5)) + 1
            if few <= max(1, FEW * people):
                found.append(f"{shares[few - 1]:.0%} from {few:,} of the {len(counts):,} in {name}")
    if not found:
        return []
    return [f"A few people dominate the genuine pairs, where all pairs are scored: {'; '.join(found)}."]
