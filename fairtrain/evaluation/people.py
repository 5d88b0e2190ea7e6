"""Labelled embeddings, as the protocols that compare all pairs take them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairtrain.data.faceset import Attribute
from fairtrain.errors import InputError
from fairtrain.evaluation.cosines import as_array, unit_rows
from fairtrain.scores import ALL, group_label

MAX_GROUPS = 256


@dataclass(frozen=True, eq=False)
class People:
    """Unit embeddings sorted by identity. Make one with `People.of`."""

    unit: np.ndarray
    labels: np.ndarray
    """Each row's identity, numbered from 0 in the sorted order of the identities given."""
    rows: np.ndarray
    """Each row's position in the embeddings given."""
    group: np.ndarray
    """Each identity's position in `group_names`, or -1."""
    group_names: tuple[str, ...]
    device: Any = "cpu"
    """Where the search for the highest impostor scores runs. The results are the same on any device."""
    side: np.ndarray | None = None
    """If set, a flag for each row: only pairs with one row of each kind count."""

    @classmethod
    def of(cls, embeddings: Any, identities: Any, groups: Any = None, device: Any = "cpu") -> "People":
        """From raw embeddings (array or tensor), with an identity and optionally a group for each row.

        An identity gets the most common group of its rows. A group of "" or None is unknown.
        """
        unit, identities = unit_rows(embeddings), as_array(identities)
        if groups is None:
            groups = Attribute(np.full(len(unit), -1), ())
        elif not isinstance(groups, Attribute):
            groups = Attribute.of(["" if name is None else str(name) for name in as_array(groups).tolist()])
        for kind, values in (("identity", identities), ("group", groups.codes)):
            if values.shape != (len(unit),):
                raise InputError(f"There are {len(unit):,} embeddings but {values.size:,} {kind} labels.")
        if len(groups.names) > MAX_GROUPS:
            raise InputError(f"There are {len(groups.names):,} groups, and the limit is {MAX_GROUPS}.")
        labels = np.unique(identities, return_inverse=True)[1]
        votes = np.zeros((labels.max() + 1, 1 + len(groups.names)), np.int32)
        np.add.at(votes, (labels, groups.codes + 1), groups.codes >= 0)
        group = Attribute(votes.argmax(1) - 1, groups.names).take(np.arange(len(votes)))
        rows = np.argsort(labels, kind="stable")
        return cls(unit[rows], labels[rows], rows, group.codes, tuple(map(group_label, group.names)), device)

    def subset(self, chosen: np.ndarray) -> "People":
        """The rows that a mask, or ascending positions, choose."""
        identities, labels = np.unique(self.labels[chosen], return_inverse=True)
        return replace(
            self,
            unit=self.unit[chosen],
            labels=labels,
            rows=self.rows[chosen],
            group=self.group[identities],
            side=None if self.side is None else self.side[chosen],
        )

    def by_group(self) -> Iterator[tuple[str, "People"]]:
        for code, name in enumerate(self.group_names):
            yield name, self.subset(self.group[self.labels] == code)

    def members(self, name: str) -> np.ndarray:
        """Which identities belong to a group, or to All."""
        return np.ones(len(self.group), bool) if name == ALL else self.group == self.group_names.index(name)

    def counted(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Which of these pairs of rows count, so that each unordered pair does so once."""
        ordered = first < second
        return ordered if self.side is None else ordered & (self.side[first] != self.side[second])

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
        if self.side is None:
            return self.sizes * (len(self.labels) - self.sizes)
        flagged, plain = self._flagged, self.sizes - self._flagged
        return flagged * (plain.sum() - plain) + plain * (flagged.sum() - flagged)

    @property
    def impostor_total(self) -> int:
        return int(self.impostor_pairs.sum()) // 2

    @property
    def _flagged(self) -> np.ndarray:
        return np.bincount(self.labels, self.side).astype(np.int64)

    @property
    def group_arrays(self) -> dict[str, np.ndarray]:
        """What goes with a result's arrays that have an entry for each identity."""
        return {"group": self.group, "group_names": np.array(self.group_names, str)}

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
