"""Going through a set's genuine pairs exactly, and through its impostor pairs roughly, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import torch

from fairtrain.evaluation.counting.cosines import cosine_matrix
from fairtrain.evaluation.people import People

TILE = {"cpu": 1024, "cuda": 4096}
BOTTOM, TOP = -3.5, 3.5
"""Every score lies between these, even a calibrated one."""
BINS = 1 << 14
EDGES = np.linspace(-4, 4, BINS + 1)
"""Of the histograms behind the figures."""
_NO_PAIR = float(EDGES[0])
_GENUINE_ROWS = 96
_CACHED_ROWS = 64


class Scored(NamedTuple):
    """Pairs of rows with their scores."""

    first: np.ndarray
    second: np.ndarray
    score: np.ndarray

    def take(self, chosen: np.ndarray | slice) -> "Scored":
        return Scored(self.first[chosen], self.second[chosen], self.score[chosen])

    @classmethod
    def join(cls, blocks: list["Scored"]) -> "Scored":
        empty = cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        return cls(*map(np.concatenate, zip(empty, *blocks, strict=True)))


def genuine_pairs(people: People) -> Iterator[Scored]:
    """Every genuine pair, once, in the order of their first rows."""
    rows = np.arange(len(people.labels))
    later = np.cumsum(people.sizes)[people.labels] - rows - 1
    for start in rows[::_GENUINE_ROWS]:
        part = slice(start, start + _GENUINE_ROWS)
        row, step = np.nonzero(np.arange(later[part].max()) < later[part, None])
        first, second = start + row, start + row + step + 1
        if people.side is not None:
            first, second = (end[people.side[first] != people.side[second]] for end in (first, second))
        yield Scored(first, second, people.scores(first, second))


def histogram(scores: Any) -> np.ndarray:
    """How many of the scores, in an array or a tensor, lie between each two of `EDGES`."""
    places = (scores - _NO_PAIR) * (BINS / 8)
    if isinstance(places, torch.Tensor):
        return torch.bincount(places.int().flatten(), minlength=BINS).cpu().numpy()
    return np.bincount(places.astype(np.intp).ravel(), minlength=BINS)


@dataclass(frozen=True, eq=False)
class Tile:
    """Rough scores of some rows against some columns. Whatever is no impostor pair lies below `BOTTOM`."""

    top: int
    left: int
    scores: Any
    """An array, or a tensor where that is on a GPU or in bfloat16."""
    margin: float
    """The most by which a score may be off before it is rounded. Rounding keeps its order with a limit's."""

    def within(self, rows: range) -> "Tile | None":
        """The pairs among those rows, if it has any, numbered from the first of them."""
        height, width = self.scores.shape
        top, left = max(rows.start, self.top), max(rows.start, self.left)
        bottom, right = min(rows.stop, self.top + height), min(rows.stop, self.left + width)
        if top >= bottom or left >= right:
            return None
        part = self.scores[top - self.top : bottom - self.top, left - self.left : right - self.left]
        return replace(self, top=top - rows.start, left=left - rows.start, scores=part)

    def perhaps_above(self, limit: float) -> Any:
        scores, rounded = self._comparable(limit - self.margin)
        return scores >= rounded

    def surely_above(self, limit: float) -> Any:
        scores, rounded = self._comparable(limit + self.margin)
        return scores > rounded

    def _comparable(self, limit: float) -> tuple[Any, float]:
        if self.scores.dtype is not torch.bfloat16:
            return self.scores, limit
        # Positive floats are ordered as their bits are, and NumPy compares integers several times faster.
        return self.scores.view(torch.int16).numpy(), self.scores.new_tensor(limit).view(torch.int16).item()

    def pairs(self, chosen: Any) -> tuple[np.ndarray, np.ndarray]:
        """The two rows of each pair that a mask chooses."""
        on_device = isinstance(chosen, torch.Tensor)
        places = chosen.flatten().nonzero()[:, 0].cpu().numpy() if on_device else np.flatnonzero(chosen)
        row, column = np.divmod(places.astype(np.int32), chosen.shape[1])
        return row + self.top, column + self.left

    def histogram(self) -> np.ndarray:
        step = _CACHED_ROWS if isinstance(self.scores, np.ndarray) else len(self.scores)
        counts = np.sum(
            [histogram(self.scores[row : row + step]) for row in range(0, len(self.scores), step)], 0
        )
        counts[0] = 0
        return counts


def count_columns(chosen: Any) -> np.ndarray:
    """How many entries each column of a tile's mask chooses."""
    if isinstance(chosen, torch.Tensor):
        return chosen.sum(0).cpu().numpy()
    return chosen.view(np.uint8).sum(0, dtype=np.uint16).astype(np.int64)


def coarse_margin(people: People) -> float | None:
    """The margin of the device's fastest product, if it has one that is faster than the fine one."""
    if people.calibration or _coarse_type(torch.device(people.device)) is None:
        return None
    # Rounding two unit vectors to bfloat16 moves their product by at most 2^-7 + 2^-16 (Cauchy-Schwarz).
    # That covers a GPU's TensorFloat-32 too.
    return 2**-7 + 2**-15 + _summing_error(people)


def _summing_error(people: People) -> float:
    """More than summing in float32 can move a product of unit vectors."""
    return people.unit.shape[1] * 2**-23


def _coarse_type(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.float32  # CUDA may sum bfloat16 products in bfloat16, and so break the margin
    features = torch.cpu.get_capabilities()
    return torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else None


def _operands(people: People, coarse: bool) -> tuple[Any, float]:
    """The unit embeddings in the form in which they are multiplied, and the margin that this leaves."""
    device = torch.device(people.device)
    if coarse and (margin := coarse_margin(people)):
        return torch.from_numpy(people.unit).to(device, _coarse_type(device)), margin
    if people.calibration:
        return people.unit, 0.0
    if device.type == "cuda":
        return torch.from_numpy(people.unit).to(device, torch.float64), 0.0
    return people.unit, _summing_error(people)


def impostor_tiles(people: People, coarse: bool = False) -> Iterator[Tile]:
    """Every impostor pair, once. A tile overwrites the one before. `coarse` ones take only limits > 0."""
    operands, margin = _operands(people, coarse)
    size, labels = TILE["cpu" if people.calibration else torch.device(people.device).type], people.labels
    # A new tensor for each tile, among the small arrays that outlive it, fragments the heap by 0.5 GB.
    library: Any = torch if isinstance(operands, torch.Tensor) else np
    buffer = library.empty(min(size, len(labels)) ** 2, dtype=operands.dtype, device=operands.device)
    for top, left in combinations_with_replacement(range(0, len(labels), size), 2):
        rows, columns = slice(top, top + size), slice(left, left + size)
        if people.calibration:
            exact = cosine_matrix(operands[rows], operands[columns])
            scores: Any = people.calibration(exact, people.rows[rows, None], people.rows[columns])
        else:
            shape = len(labels[rows]), len(labels[columns])
            scores = buffer[: shape[0] * shape[1]].reshape(shape)
            library.matmul(operands[rows], operands[columns].T, out=scores)
        if labels[rows][-1] >= labels[left]:
            _blank(scores, labels[rows, None] >= labels[columns])
        if people.side is not None:
            _blank(scores, people.side[rows, None] == people.side[columns])
        yield Tile(top, left, scores, margin)


def _blank(scores: Any, no_pair: np.ndarray) -> None:
    if isinstance(scores, torch.Tensor):
        scores.masked_fill_(torch.from_numpy(no_pair).to(scores.device), _NO_PAIR)
    else:
        np.copyto(scores, _NO_PAIR, where=no_pair)
