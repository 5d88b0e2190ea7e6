"""Labelled embeddings, as the protocols that compare all pairs take them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fairtrain.data.faceset import Attribute
from fairtrain.errors import InputError
from fairtrain.evaluation.counting.cosines import as_array, as_matrix, cosines, unit_rows
from fairtrain.evaluation.counting.resampling import FOLDS, Resamples
from fairtrain.intervals import MIN_IDENTITIES
from fairtrain.scores import ALL, group_label

MAX_GROUPS = 256
_MANY_IDENTITIES = 100


class Calibration(Protocol):
    """Turns cosines into other scores between −3 and 3, pair by pair."""

    @property
    def unit(self) -> float:
        """What a score is multiplied by to be shown."""

    def __call__(self, cosines: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """`first` and `second` are positions in the embeddings given, and broadcast to the cosines' shape."""


@dataclass(frozen=True, eq=False)
class People:
    """Unit embeddings, with each group and each identity as one run of rows. Make one with `People.of`."""

    unit: np.ndarray
    labels: np.ndarray
    """Each row's identity, numbered from 0."""
    identities: np.ndarray
    """Each identity's position in the sorted order of the identities given."""
    rows: np.ndarray
    """Each row's position in the embeddings given."""
    group: np.ndarray
    """Each identity's position in `group_names`, or -1."""
    group_names: tuple[str, ...]
    device: Any = "cpu"
    """Where the search for the highest impostor scores runs. The results are the same on any device."""
    side: np.ndarray | None = None
    """If set, a flag for each row: only pairs with one row of each kind count."""
    calibration: Calibration | None = None
    resamples: Resamples = field(default_factory=Resamples)

    @classmethod
    def of(cls, embeddings: Any, identities: Any, groups: Any = None, device: Any = "cpu") -> "People":
        """From raw embeddings (array or tensor), with an identity and optionally a group for each row.

        An identity gets the most common group of its rows. A group of "" or None is unknown.
        """
        matrix, identities = as_matrix(embeddings), as_array(identities)
        if groups is None:
            groups = Attribute(np.full(len(matrix), -1), ())
        elif not isinstance(groups, Attribute):
            groups = Attribute.of(["" if name is None else str(name) for name in as_array(groups).tolist()])
        for kind, values in (("identity", identities), ("group", groups.codes)):
            if values.shape != (len(matrix),):
                raise InputError(f"There are {len(matrix):,} embeddings but {values.size:,} {kind} labels.")
        if len(groups.names) > MAX_GROUPS:
            raise InputError(f"There are {len(groups.names):,} groups, and the limit is {MAX_GROUPS}.")
        labels = np.unique(identities, return_inverse=True)[1]
        votes = np.zeros((labels.max() + 1, 1 + len(groups.names)), np.int32)
        np.add.at(votes, (labels, groups.codes + 1), groups.codes >= 0)
        group = Attribute(votes.argmax(1) - 1, groups.names).take(np.arange(len(votes)))
        # Shuffled within groups, so that a fold is a random part of its group whatever the names' order.
        order = np.lexsort((np.random.default_rng(0).permutation(len(votes)), group.codes))
        labels = np.argsort(order)[labels]
        rows, names = np.argsort(labels, kind="stable"), tuple(map(group_label, group.names))
        return cls(unit_rows(matrix, rows), labels[rows], order, rows, group.codes[order], names, device)

    def subset(self, chosen: np.ndarray | slice) -> "People":
        """The rows that a mask, ascending positions or a slice choose. A slice copies no embedding."""
        kept, labels = np.unique(self.labels[chosen], return_inverse=True)
        return replace(
            self,
            unit=self.unit[chosen],
            labels=labels,
            identities=self.identities[kept],
            rows=self.rows[chosen],
            group=self.group[kept],
            side=None if self.side is None else self.side[chosen],
        )

    def halves(self) -> tuple["People", "People"]:
        """Two sets of different people, with half of each group in each."""
        earlier = (self.fold % FOLDS < FOLDS // 2)[self.labels]
        return self._regrouped(earlier), self._regrouped(~earlier)

    def _regrouped(self, chosen: np.ndarray) -> "People":
        """A subset, without the names of the groups that it lacks."""
        part = self.subset(chosen)
        group = Attribute(part.group, part.group_names).take(np.arange(len(part.group)))
        return replace(part, group=group.codes, group_names=group.names)

    def on_cpu(self, chosen: np.ndarray) -> "People":
        """A subset that is too small to be worth a GPU."""
        return replace(self.subset(chosen), device="cpu")

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """What has been worked out about these very embeddings, for protocols to share."""
        return {}

    def rows_of(self, name: str) -> range:
        """The rows of a group, or of All."""
        members = np.flatnonzero(self.members(name))
        return range(*np.searchsorted(self.labels, [members[0], members[-1] + 1]).tolist())

    def by_group(self) -> Iterator[tuple[str, "People"]]:
        for code, name in enumerate(self.group_names):
            yield name, self.subset(self.image_group == code)

    def members(self, name: str) -> np.ndarray:
        """Which identities belong to a group, or to All."""
        return np.ones(len(self.group), bool) if name == ALL else self.group == self.group_names.index(name)

    def scores(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The exact scores of these pairs of rows."""
        found = cosines(self.unit, first, second)
        return self.calibration(found, self.rows[first], self.rows[second]) if self.calibration else found

    @property
    def image_group(self) -> np.ndarray:
        return self.group[self.labels]

    @property
    def score_unit(self) -> float:
        return self.calibration.unit if self.calibration else 1.0

    @cached_property
    def stratum(self) -> np.ndarray:
        """Each identity's position among the groups that occur. Those without a group come first, as one."""
        return np.unique(self.group, return_inverse=True)[1]

    @cached_property
    def fold(self) -> np.ndarray:
        """Each identity's part of its stratum, numbered through all strata."""
        place = np.arange(len(self.group)) - np.searchsorted(self.stratum, self.stratum)
        return self.stratum * FOLDS + place * FOLDS // np.bincount(self.stratum)[self.stratum]

    @property
    def fold_count(self) -> int:
        return (int(self.stratum[-1]) + 1) * FOLDS

    def by_stratum(self, by_fold: np.ndarray) -> np.ndarray:
        """An array with a column for each fold, as identities × strata × folds."""
        return by_fold.reshape(len(self.group), -1, FOLDS)

    def stratum_sums(self, by_identity: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_identity, np.unique(self.stratum, return_index=True)[1])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each identity's number of images."""
        return np.bincount(self.labels)

    @cached_property
    def genuine_pairs(self) -> np.ndarray:
        """How many genuine pairs each identity has."""
        if self.side is None:
            return self.sizes * (self.sizes - 1) // 2
        return self._flagged * (self.sizes - self._flagged)

    @cached_property
    def impostor_pairs(self) -> np.ndarray:
        """How many impostor pairs each identity is part of. Every pair counts for two identities."""
        return self._impostors(np.zeros(len(self.group), int), 1)[:, 0]

    @cached_property
    def impostor_pairs_by_fold(self) -> np.ndarray:
        """The same by the other identity's stratum and fold."""
        return self.by_stratum(self._impostors(self.fold, self.fold_count))

    def _impostors(self, part: np.ndarray, parts: int) -> np.ndarray:
        """Each identity's impostor pairs with the other identities of each part."""

        def pairs(own: np.ndarray, others: np.ndarray) -> np.ndarray:
            counts = np.outer(own, np.bincount(part, others, parts).astype(np.int64))
            counts[np.arange(len(part)), part] -= own * others
            return counts

        if self.side is None:
            return pairs(self.sizes, self.sizes)
        flagged, plain = self._flagged, self.sizes - self._flagged
        return pairs(flagged, plain) + pairs(plain, flagged)

    def pairs_within(self, name: str) -> tuple[int, int]:
        """The numbers of genuine and of impostor pairs with both images in a group, or in All."""
        members = self.members(name)
        images, genuine = int(self.sizes[members].sum()), int(self.genuine_pairs[members].sum())
        if self.side is None:
            return genuine, images * (images - 1) // 2 - genuine
        flagged = int(self._flagged[members].sum())
        return genuine, flagged * (images - flagged) - genuine

    @property
    def impostor_total(self) -> int:
        return int(self.impostor_pairs.sum()) // 2

    @property
    def _flagged(self) -> np.ndarray:
        return np.bincount(self.labels, self.side).astype(np.int64)

    def identity_arrays(self, **arrays: np.ndarray) -> dict[str, np.ndarray]:
        """For a result: arrays with an entry for each identity, in their sorted order, with their groups."""
        order = np.argsort(self.identities)
        ordered = {name: values[order] for name, values in (arrays | {"group": self.group}).items()}
        return ordered | {"group_names": np.array(self.group_names, str)}

    def support(self, members: np.ndarray) -> int:
        """How many identities an interval over these rests on. A few small groups do not add up to enough."""
        sizes = np.bincount(self.stratum[members], minlength=1)
        enough = sizes.max() >= MIN_IDENTITIES or sizes.sum() >= _MANY_IDENTITIES
        return int(sizes.sum() if enough else sizes.max())

    def no_value(self, name: str) -> str:
        """Why the set cannot give this group, or All, a mean over its identities, if that is so."""
        alone = name != ALL and np.count_nonzero(self.group >= 0) == len(self.group_names)
        return "Every group is one person, and says nothing about a group." if alone else ""

    @property
    def group_note(self) -> str:
        """What a score over all identities should say about those that have no group."""
        if not self.group_names:
            return "The set has no groups."
        unknown = (self.group < 0).sum()
        return f"{unknown:,} of the identities have no group and count in All only." if unknown else ""
