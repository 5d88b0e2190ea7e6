"""Finding one person in two sets, or twice in one set: by name, and by byte-identical images."""

import re
from collections.abc import Sequence

import numpy as np

from fairtrain.data.faceset import FaceSet
from fairtrain.data.names import folded
from fairtrain.errors import InputError

_NUMBERED = re.compile(r"([^\W\d]*) ?\d+")


def shared_people(faces: FaceSet, other: FaceSet, numbers: str | None) -> np.ndarray:
    """Which identities of `faces` are also in `other`. `numbers` is the setting `numbered_identities`."""
    shared = np.zeros(len(faces.identities), bool)
    shared[faces.labels[_among(faces.hashes, other.hashes)]] = True
    if faces.named and other.named:
        for person, name in _namesakes(faces.identities, other.identities):
            numbered = _NUMBERED.fullmatch(name)
            if numbered and not numbered[1] and not numbers and not shared[person]:
                raise InputError(
                    f'{faces.source} and {other.source} both have an identity "{faces.identities[person]}". '
                    "Set data.numbered_identities to same if a number stands for one person in every set, "
                    "or to different if each set counts its own people."
                )
            shared[person] |= not (numbered and numbers == "different")
    if not (faces.labelled and shared.any()):
        return shared
    alias = aliases(faces)
    return np.isin(alias, alias[shared])


def aliases(faces: FaceSet) -> np.ndarray:
    """A number for each identity, which is the same for those that may be one person.

    They are those that share an image, and those in two groups that share a name which is not a number.
    """
    hashes, count = faces.hashes, len(faces.identities)
    ordered = np.sort(hashes)
    rows = np.flatnonzero(_among(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    rows = rows[np.argsort(hashes[rows])]
    copy = np.flatnonzero(hashes[rows[1:]] == hashes[rows[:-1]])
    links = np.column_stack([faces.labels[rows[copy]], faces.labels[rows[copy + 1]]])
    seen: dict[str, int] = {}
    namesakes = [
        (person, seen.setdefault(name, person))
        for person, identity in enumerate(faces.identities)
        if "/" in identity and not re.search(r"\d", name := _parts(identity)[1])
    ]
    links = np.concatenate([links, np.array(namesakes, np.int64).reshape(-1, 2)])
    first, second = links[links[:, 0] != links[:, 1]].T
    if not len(first):
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _parts(identity: str) -> tuple[str, str]:
    """The group, where the identity is `group/name`, and the name. A spreadsheet drops leading zeros."""
    group, _, name = folded(identity).rpartition("/")
    return group, (name.lstrip("0") or "0") if name.isdecimal() else name


def _namesakes(ours: Sequence[str], theirs: Sequence[str]) -> list[tuple[int, str]]:
    """Our identities whose name they have too. The same number in two different groups does not count."""
    groups: dict[str, set[str]] = {}
    for group, name in map(_parts, theirs):
        groups.setdefault(name, set()).add(group)
    return [
        (person, name)
        for person, (group, name) in enumerate(map(_parts, ours))
        if name in groups and (not group or groups[name] & {group, ""} or not _NUMBERED.fullmatch(name))
    ]


def _among(hashes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`np.isin` takes seconds on millions of hashes, so a table of their low bits rules out most first."""
    low_bits = np.uint64((1 << 24) - 1)
    possible = np.zeros(1 << 24, bool)
    possible[known & low_bits] = True
    found = possible[hashes & low_bits]
    found[found] = np.isin(hashes[found], known)
    return found
