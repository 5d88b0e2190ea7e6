"""Listed pairs of embeddings, for a set that does not say who is who."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairtrain.data.faceset import Attribute, Pairs
from fairtrain.evaluation.counting.cosines import cosines, unit_rows
from fairtrain.evaluation.people import Calibration
from fairtrain.scores import ALL, group_label


@dataclass(frozen=True, eq=False)
class Listed:
    """Unit embeddings and the pairs of them that count. Make one with `Listed.of`."""

    unit: np.ndarray
    first: np.ndarray
    second: np.ndarray
    same: np.ndarray
    image_group: np.ndarray
    """Each row's position in `group_names`, or -1."""
    group_names: tuple[str, ...]
    calibration: Calibration | None = None

    @classmethod
    def of(cls, embeddings: Any, pairs: Pairs, groups: Attribute | None = None) -> "Listed":
        """From raw embeddings. Without `groups`, one for each row, an image has its pair's group."""
        unit = unit_rows(embeddings)
        if groups is None:
            groups = Attribute(np.full(len(unit), -1), pairs.group.names if pairs.group else ())
            if pairs.group:
                groups.codes[pairs.second] = groups.codes[pairs.first] = pairs.group.codes
        names = tuple(map(group_label, groups.names))
        return cls(unit, pairs.first, pairs.second, np.asarray(pairs.same, bool), groups.codes, names)

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.unit))

    @property
    def score_unit(self) -> float:
        return self.calibration.unit if self.calibration else 1.0

    @cached_property
    def cosines(self) -> np.ndarray:
        return cosines(self.unit, self.first, self.second)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.calibration(self.cosines, self.first, self.second) if self.calibration else self.cosines

    def within(self, name: str) -> np.ndarray:
        """Which pairs have both images in a group, or in All."""
        if name == ALL:
            return np.ones(len(self.same), bool)
        member = self.image_group == self.group_names.index(name)
        return member[self.first] & member[self.second]

    def pairs_within(self, name: str) -> tuple[int, int]:
        """The numbers of genuine and of impostor pairs among those."""
        same = self.same[self.within(name)]
        return int(same.sum()), int((~same).sum())

    def halves(self) -> tuple["Listed", "Listed"]:
        """The earlier and the later half of each group's pairs of each kind, with their own images."""
        kind, earlier = 2 * self.image_group[self.first] + self.same, np.zeros(len(self.same), bool)
        for code in np.unique(kind):
            earlier[np.array_split(np.flatnonzero(kind == code), 2)[0]] = True
        return self._take(earlier), self._take(~earlier)

    def _take(self, chosen: np.ndarray) -> "Listed":
        rows, places = np.unique(np.r_[self.first[chosen], self.second[chosen]], return_inverse=True)
        first, second = np.split(places, 2)
        return replace(
            self,
            unit=self.unit[rows],
            first=first,
            second=second,
            same=self.same[chosen],
            image_group=self.image_group[rows],
        )
