"""A set of face images with their identities, attributes and listed pairs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fairtrain.data.cache import digest
from fairtrain.data.images import Images
from fairtrain.data.names import LOCATION, comparable
from fairtrain.data.votes import Votes
from fairtrain.errors import InputError, suggest

UNKNOWN = "(unknown)"
CROSSED = " × "
MAX_CATEGORIES = 100  # a column with more values is free text
MIN_CATEGORY_PEOPLE = 3
_PERSONAL_COLUMN = re.compile(r"(name|url|file|path|folder|directory|mail)s?(_|$)|(^|_)(dir|link|uri)(_|$)")


@dataclass(frozen=True, eq=False)
class Attribute:
    """One value for each image, identity or pair."""

    codes: np.ndarray
    """Positions in `names`, or -1 where the value is unknown."""
    names: tuple[str, ...]
    """The values, sorted."""
    doubt: str = ""
    """Why these values cannot be taken for groups of people as they stand, and how to settle that."""

    @classmethod
    def of(cls, values: Sequence[str]) -> "Attribute":
        """From text values, of which the empty one is unknown."""
        spellings = {value: comparable(value) for value in set(values)}
        names = tuple(sorted(set(spellings.values()) - {""}))
        positions = {name: code for code, name in enumerate(names)} | {"": -1}
        codes = {value: positions[name] for value, name in spellings.items()}
        return cls(np.fromiter(map(codes.__getitem__, values), np.int32, len(values)), names)

    @classmethod
    def crossed(cls, attributes: Sequence["Attribute"]) -> "Attribute":
        """Each combination that occurs, such as `female × asian`. It is unknown where any part is."""
        if len(attributes) == 1:
            return attributes[0]
        found, positions = np.unique([each.codes for each in attributes], axis=1, return_inverse=True)
        combined = cls.of(
            [
                CROSSED.join(each.names[code] for each, code in zip(attributes, codes, strict=True))
                if codes.min() >= 0
                else ""
                for codes in found.T
            ]
        )
        doubt = next((each.doubt for each in attributes if each.doubt), "")
        return cls(combined.codes[positions.reshape(-1)], combined.names, doubt)

    def take(self, indices: np.ndarray) -> "Attribute":
        """The values at `indices`, without the names that no longer occur."""
        codes = self.codes[indices]
        present = np.zeros(len(self.names) + 1, bool)
        present[codes] = True
        renumbered = np.cumsum(present, dtype=np.int32) - 1
        renumbered[-1] = -1
        names = tuple(self.names[code] for code in np.flatnonzero(present[:-1]))
        return Attribute(renumbered[codes], names, self.doubt)

    def as_groups(self, labels: np.ndarray, name: str, source: object) -> Votes:
        """The vote among each person's images, unless these values are no groups of people."""
        if self.doubt:
            raise InputError(self.doubt)
        votes = Votes(labels, self.codes)
        if votes.varies:
            raise InputError(
                f'{source}: "{name}" varies within a person, for {len(votes.mixed):,} of the '
                f"{len(votes.winners):,} identities, so people cannot be grouped by it. Choose an attribute "
                "of the person, give each person one value, or score each value's images as a set of its own."
            )
        return votes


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
    named: bool = True
    """False where identities are positions in the source, which mean nothing in another set."""
    generated: bool = False
    notes: list[str] = field(default_factory=list)
    """What a reader of the results should know. Notes are published, so they name no file or person."""
    examples: dict[str, str] = field(default_factory=dict)
    """For some notes, a file or person that they are about. These are for the set's owner alone."""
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

    def noting(self, *notes: str) -> "FaceSet":
        """The set with further notes."""
        return replace(self, notes=[*self.notes, *notes]) if notes else self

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
        """Each identity's most common known value. A tie goes to the first name.

        An attribute that varies within people is refused. The group was checked before the set was split.
        """
        attribute = self.attribute(name)
        votes = (
            self.votes(name) if name == self.group else attribute.as_groups(self.labels, name, self.source)
        )
        return Attribute(votes.winners, attribute.names)

    def votes(self, name: str) -> Votes:
        return Votes(self.labels, self.attribute(name).codes)

    def counts(self) -> list[tuple[str, str, int, int]]:
        """(attribute, value, identities, images) for every value.

        An image counts under its own value. A person counts under their commonest or, where the attribute
        varies within people, under each that they have.
        """
        counts = []
        for name, attribute in self.attributes.items():
            votes, values = self.votes(name), (*attribute.names, UNKNOWN)
            held = votes.value if name != self.group and votes.varies else votes.winners
            people = np.bincount(held % len(values), minlength=len(values))
            images = np.bincount(votes.value % len(values), votes.images)
            counts += [(name, values[i], int(people[i]), int(images[i])) for i in np.flatnonzero(images)]
        return counts

    def categories(self) -> list[str]:
        """The attributes whose values may be published: the group, and those that many people share."""
        return [name for name in self.attributes if name == self.group or self._is_category(name)]

    def _is_category(self, name: str) -> bool:
        values = self.attributes[name].names
        if not 0 < len(values) <= MAX_CATEGORIES or _PERSONAL_COLUMN.search(name):
            return False
        if any(map(LOCATION.search, values)):
            return False
        if not {value for value in values if len(value) > 3}.isdisjoint(self.identities):
            return False
        held = self.votes(name).value
        people = np.bincount(held[held >= 0], minlength=len(values))
        return bool(2 * np.count_nonzero(people >= MIN_CATEGORY_PEOPLE) > len(values))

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
        return digest(self.hashes, self.labels, landmarks, templates, *pairs, *self.images.decoding)

    @cached_property
    def attribute_fingerprint(self) -> str:
        """A hash of the attributes and the choice of group."""
        named = sorted(self.attributes.items())
        if self.pairs and self.pairs.group:
            named.append(("", self.pairs.group))
        return digest(self.group, *(digest(name, values.names, values.codes) for name, values in named))
