"""What the store holds, known from the objects' names alone.

A state's key says how it was trained. A GPU does not repeat itself, so one key can have several sets of
weights, and whatever comes from a set of weights has their hash in its name.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

ROLLING = "rolling"  # the end of a run's latest epoch, until the next is saved
PARTIAL = "partial"  # some steps into the epoch that leads to the key
DAMAGED = "damaged"  # marks weights that are wanted, and have to be trained again


def object_name(kind: str, key: str, *suffixes: object) -> str:
    """Such as `scores/KEY.WEIGHTS`. Weights of format 1 have the empty hash."""
    return ".".join([f"{kind}/{key}", *(str(suffix) for suffix in suffixes if suffix != "")])


def key_of(name: str) -> str:
    return name.partition("/")[2].partition(".")[0]


class Weights(NamedTuple):
    """One set of weights of a state, and what the store has of it."""

    hash: str
    checkpoint: str | None
    recorded: bool
    damaged: bool
    unscored: list[str]
    """Those of the score keys asked about that it lacks."""

    @property
    def complete(self) -> bool:
        """The one definition of done. The checkpoint itself may have been deleted to save room."""
        return self.recorded and not self.unscored and not self.damaged


class Index:
    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: set[str] = set()
        self.damaged: set[str] = set()
        """Records that were listed, and then failed their checksum. They count as missing."""
        self._hashes: dict[str, set[str]] = defaultdict(set)
        self._partial: dict[str, set[str]] = defaultdict(set)
        self.update(names)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def update(self, added: Iterable[str] = (), removed: Iterable[str] = ()) -> None:
        for name in added:
            self.names.add(name)
            kind, _, rest = name.partition("/")
            key, _, suffix = rest.partition(".")
            if kind == "checkpoints" and suffix.endswith(PARTIAL):
                self._partial[key].add(name)
            elif kind in ("checkpoints", "states") and not suffix.endswith((ROLLING, DAMAGED)):
                self._hashes[key].add(suffix)
        self.names.difference_update(removed)

    def under(self, prefix: str, damaged: bool = False) -> list[str]:
        return sorted(
            name for name in (self.names | self.damaged if damaged else self.names) if name.startswith(prefix)
        )

    def weights(self, state: str, scores: Collection[str] = ()) -> list[Weights]:
        """The state's sets of weights. The one that a table shows comes first."""
        found = []
        # Format 1 has no record of an untrained state, so only its scores show that it is there.
        for hash in self._hashes.get(state) or [""]:
            checkpoint = object_name("checkpoints", state, hash)
            damaged = f"{checkpoint}.{DAMAGED}" in self.names
            found.append(
                Weights(
                    hash,
                    checkpoint if checkpoint in self.names and not damaged else None,
                    not state or object_name("states", state, hash) in self.names,
                    damaged,
                    [key for key in scores if object_name("scores", key, hash) not in self.names],
                )
            )
        return sorted(
            found, key=lambda each: (not each.complete, len(each.unscored), not each.checkpoint, each.hash)
        )

    def kept(self, state: str, scores: Collection[str] = ()) -> Weights | None:
        """The best of the state's weights that can be restored."""
        found = self.weights(state, scores) if state in self._hashes else ()
        return next((each for each in found if each.checkpoint), None)

    def checkpoint(self, state: str) -> str | None:
        """Any checkpoint that training can go on from."""
        if kept := self.kept(state):
            return kept.checkpoint
        rolling = object_name("checkpoints", state, ROLLING)
        return rolling if rolling in self.names else None

    def partial(self, state: str) -> str | None:
        """The furthest checkpoint within the epoch that leads to the state."""
        present = self._partial.get(state, set()) & self.names
        return max(present, key=lambda name: (len(name), name), default=None)

    def has(self, state: str) -> bool:
        return bool(self.checkpoint(state)) or self.weights(state)[0].recorded
