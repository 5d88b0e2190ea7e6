"""Drawing a set's identities again, within their groups."""

from dataclasses import dataclass, field

import numpy as np

from fairtrain.intervals import DRAWS, EXCESS, RESAMPLES

FOLDS = 4
"""An identity's false accepts are counted in this many parts of each group. See `Accepts.peculiar`."""
_BLOCK = 1 << 19

# C: identities, K: folds, B: draws, X: any number of quantities


@dataclass(frozen=True, eq=False)
class Resamples:
    """The draws depend only on each group's number and size, so all networks on one set share them."""

    _drawn: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def sums(self, group: np.ndarray, values_CX: np.ndarray) -> np.ndarray:
        """The sum of the identities' values in each draw. The excess draws keep the set as it is."""
        return values_CX.sum(0) + self.changes(group, values_CX)

    def changes(
        self, group: np.ndarray, values_CX: np.ndarray, peculiar_CKX: np.ndarray | None = None
    ) -> np.ndarray:
        """How far each draw moves that sum. The excess draws give the `peculiar` parts random signs."""
        table = values_CX.reshape(len(group), -1).astype(float)
        changes = np.zeros((DRAWS, table.shape[1]))
        for code in np.unique(group).tolist():
            members = table[group == code]
            size = len(members)
            if size == 1:
                continue
            times, signs = self._draw(code, size)
            changes[:RESAMPLES] += _product(times, (members - members.mean(0)) * (size / (size - 1)))
            if peculiar_CKX is not None:
                changes[RESAMPLES:] += _product(signs, peculiar_CKX[group == code].reshape(size * FOLDS, -1))
        return changes.reshape(DRAWS, *values_CX.shape[1:])

    def _draw(self, code: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        if (code, size) not in self._drawn:
            generator, step = np.random.default_rng(code + 1), max(_BLOCK // size, 1)
            times = np.empty((RESAMPLES, size), np.uint8)
            for block in np.split(times, range(step, RESAMPLES, step)):
                # Drawing one fewer than there are makes the variance unbiased (Rao and Wu's bootstrap).
                picks = generator.integers(size, size=(len(block), size - 1), dtype=np.int32)
                picks = picks + size * np.arange(len(block))[:, None]
                block[:] = np.bincount(picks.ravel(), minlength=block.size).reshape(block.shape)
            self._drawn[code, size] = (
                times,
                2 * generator.integers(2, size=(EXCESS, size * FOLDS), dtype="b") - 1,
            )
        return self._drawn[code, size]


def _product(small_integers: np.ndarray, table: np.ndarray) -> np.ndarray:
    """A matrix product that widens a few rows at a time."""
    step = max(_BLOCK // len(table), 1)
    blocks = np.split(small_integers, range(step, len(small_integers), step))
    return np.concatenate([block.astype(float) @ table for block in blocks])
