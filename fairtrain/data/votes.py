"""From a value for each image to a value for each person, where that makes sense."""

from functools import cached_property

import numpy as np

MAX_NOISE = 0.1
MIN_OUTVOTED_PEOPLE = 3


class Votes:
    """How many images of each person have each value. Codes are -1 where the value is unknown."""

    def __init__(self, labels: np.ndarray, codes: np.ndarray) -> None:
        width = int(codes.max(initial=0)) + 2
        ballots, self.images = np.unique(labels.astype(np.int64) * width + (codes + 1), return_counts=True)
        self.person, value = np.divmod(ballots, width)
        self.value = value - 1

    @cached_property
    def winners(self) -> np.ndarray:
        """Each person's most common known value. A tie goes to the lowest code."""
        order = np.lexsort((self.value, -self.images * (self.value >= 0), self.person))
        return self.value[order[np.flatnonzero(np.diff(self.person[order], prepend=-1))]].astype(np.int32)

    @cached_property
    def _lost(self) -> np.ndarray:
        return (self.value >= 0) & (self.value != self.winners[self.person])

    @property
    def mixed(self) -> np.ndarray:
        """The people who have more than one known value."""
        return np.unique(self.person[self._lost])

    @property
    def varies(self) -> bool:
        """Whether the value belongs to the image, as a pose does, and not to the person with a few slips."""
        if len(self.mixed) < 2:
            return False
        known, lost = self.value >= 0, self._lost
        sizes = np.bincount(self.person, self.images * known)
        sizes = sizes[sizes > 1]
        if len(self.mixed) > MAX_NOISE * len(sizes) and self.images[lost].sum() > MAX_NOISE * sizes.sum():
            return True
        # A rare pose is outvoted in few images, but the vote would all but erase it.
        value, images, lost = self.value[known], self.images[known], lost[known]
        erased = 2 * np.bincount(value, images * lost) > np.bincount(value, images)
        return bool((erased & (np.bincount(value, lost) >= MIN_OUTVOTED_PEOPLE)).any())
