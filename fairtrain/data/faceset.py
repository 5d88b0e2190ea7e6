"""A set of face images with their identities, attributes and listed pairs."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fairtrain.data.cache import digest
from fairtrain.data.images import Images
from fairtrain.errors import InputError, suggest

UNKNOWN = "(unknown)"


def comparable(name: str) -> str:
    """One spelling of each accented letter, as macOS stores file names in another than people type."""
    return unicodedata.normalize("NFC", name)


@dataclass(frozen=True, eq=False)
class Attribute:
    """One value for each image, identity or pair."""

    codes: np.ndarray
    """Positions in `names`, or -1 where the value is unknown."""
    names: tuple[str, ...]
    """The values, sorted."""

    @classmethod
    def of(cls, values: Sequence[str]) -> "Attribute":
        """From text values, of which the empty one is unknown."""
        spellings = {value: comparable(value) for value in set(values)}
        names = tuple(sorted(set(spellings.values()) - {""}))
        positions = {name: code for code, name in enumerate(names)} | {"": -1}
        codes = {value: positions[name] for value, name in spellings.items()}
        return cls(np.fromiter(map(codes.__getitem__, values), np.int32, len(values)), names)

    def take(self, indices: np.ndarray) -> "Attribute":
        """The values at `indices`, without the names that no longer occur."""
        codes = self.codes[indices]
        present = np.zeros(len(self.names) + 1, bool)
        present[codes] = True
        renumbered = np.cumsum(present, dtype=np.int32) - 1
        renumbered[-1] = -1
        return Attribute(renumbered[codes], tuple(self.names[code] for code in np.flatnonzero(present[:-1])))


@dataclass(frozen=True, eq=False)
class Pairs:
    """Listed pairs of images, in the order that ten-fold scoring cuts them (within each group)."""

    first: np.ndarray
    second: np.ndarray
    same: np.ndarray
    group: Attribute | None = None


@dataclass(frozen=True, eq=False)
class Templates:
    """Each image's template id, media id and detector score, and the listed pairs of template ids."""

    template: np.ndarray
    media: np.ndarray
    detector_score: np.ndarray
    load_pairs: Callable[[], tuple[Pairs, str]]
    """Gives the pairs and their hash. They can number millions, so they are read on first use."""

    @cached_property
    def _listed(self) -> tuple[Pairs, str]:
        return self.load_pairs()

    @property
    def first(self) -> np.ndarray:
        return self._listed[0].first

    @property
    def second(self) -> np.ndarray:
        return self._listed[0].second

    @property
    def same(self) -> np.ndarray:
        return self._listed[0].same

    @property
    def fingerprint(self) -> str:
        return digest(self.template, self.media, self.detector_score, self._listed[1])


@dataclass(frozen=True, eq=False, repr=False)
class FaceSet:
    """Images of people. Every per-image array is in the set's own order."""

    images: Images
    labels: np.ndarray
    """Each image's position in `identities`, as int64."""
    identities: Sequence[str]
    """The people's names or original labels."""
    source: str
    attributes: dict[str, Attribute] = field(default_factory=dict)
    group: str | None = None
    """The attribute that is the demographic group."""
    pairs: Pairs | None = None
    templates: Templates | None = None
    labelled: bool = True
    """False where the source does not say who is who. Labels then stand for images or templates."""
    generated: bool = False
    notes: list[str] = field(default_factory=list)
    """What a reader of the results should know about the set."""
    rows: np.ndarray | None = None
    """Which of `images` belong to the set, if not all do."""

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, indices: Sequence[int] | np.ndarray, size: int) -> np.ndarray:
        """RGB uint8 pixels of shape (indices, size, size, 3), aligned if the set has landmarks."""
        wanted = np.asarray(indices, np.int64)
        return self.images.read(wanted if self.rows is None else self.rows[wanted], size)

    def row(self, index: int) -> int:
        """An image's number in `images`."""
        return int(index if self.rows is None else self.rows[index])

    def subset(self, indices: Sequence[int] | np.ndarray) -> "FaceSet":
        """Those images, with their identities numbered afresh. Listed pairs and templates are left behind."""
        wanted = np.asarray(indices, np.int64)
        people = Attribute(self.labels, tuple(self.identities)).take(wanted)
        return replace(
            self,
            rows=wanted if self.rows is None else self.rows[wanted],
            labels=people.codes.astype(np.int64),
            identities=people.names,
            attributes={name: attribute.take(wanted) for name, attribute in self.attributes.items()},
            pairs=None,
            templates=None,
            notes=list(self.notes),
        )

    def attribute(self, name: str) -> Attribute:
        """The per-image attribute called `name`, or an error that says how to supply it."""
        if name not in self.attributes:
            known = f" {suggest(name, self.attributes)}" if self.attributes else ""
            raise InputError(
                f'{self.source} has no attribute "{name}".{known} To add attributes, set data.attributes to '
                "a table of identities, or for a BUPT set to its race list (such as train_balancedface.lst)."
            )
        return self.attributes[name]

    def identity_attribute(self, name: str) -> Attribute:
        """Each identity's most common known value. A tie goes to the first name."""
        attribute = self.attribute(name)
        width = len(attribute.names) + 1
        ballots, votes = np.unique(self.labels * width + (attribute.codes + 1), return_counts=True)
        person, value = np.divmod(ballots, width)
        order = np.lexsort((value, -votes * (value > 0), person))
        winners = order[np.flatnonzero(np.diff(person[order], prepend=-1))]
        return Attribute((value[winners] - 1).astype(np.int32), attribute.names)

    def counts(self) -> list[tuple[str, str, int, int]]:
        """(attribute, value, identities, images) for every value, after each identity's majority vote."""
        sizes = np.bincount(self.labels)
        counts = []
        for name in self.attributes:
            attribute = self.identity_attribute(name)
            values = (*attribute.names, UNKNOWN)
            codes = attribute.codes % len(values)
            people, images = np.bincount(codes), np.bincount(codes, sizes)
            counts += [(name, values[i], int(people[i]), int(images[i])) for i in np.flatnonzero(people)]
        return counts

    @property
    def hashes(self) -> np.ndarray:
        """A uint64 hash of each image as stored."""
        return self.images.hashes if self.rows is None else self.images.hashes[self.rows]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the images, their order, labels, landmarks and listed pairs. Paths play no part."""
        landmarks = self.images.landmarks
        if landmarks is not None and self.rows is not None:
            landmarks = landmarks[self.rows]
        pairs = (self.pairs.first, self.pairs.second, self.pairs.same) if self.pairs else ()
        templates = self.templates.fingerprint if self.templates else None
        return digest(self.hashes, self.labels, landmarks, templates, *pairs)

    @cached_property
    def attribute_fingerprint(self) -> str:
        """A hash of the attributes and the choice of group."""
        named = sorted(self.attributes.items())
        if self.pairs and self.pairs.group:
            named.append(("", self.pairs.group))
        return digest(self.group, *(digest(name, values.names, values.codes) for name, values in named))
