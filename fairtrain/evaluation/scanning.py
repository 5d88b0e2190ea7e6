"""Going through a set's genuine pairs, and its highest impostor pairs, a block at a time."""

import math
from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fairtrain.evaluation.cosines import cosine_matrix, cosines
from fairtrain.evaluation.people import People

TILE = {"cpu": 1024, "cuda": 4096}
HELD_PAIRS = 1 << 22
"""The most impostor pairs that are kept in memory. More are computed again for each pass over them."""
_GENUINE_ROWS = 96
_BINS = 1 << 20


class Scored(NamedTuple):
    """Pairs of rows with their cosines."""

    first: np.ndarray
    second: np.ndarray
    score: np.ndarray

    def take(self, chosen: np.ndarray) -> "Scored":
        return Scored(self.first[chosen], self.second[chosen], self.score[chosen])

    @classmethod
    def join(cls, blocks: list["Scored"]) -> "Scored":
        empty = cls(np.empty(0, int), np.empty(0, int), np.empty(0))
        return cls(*map(np.concatenate, zip(empty, *blocks, strict=True)))


def genuine_pairs(people: People) -> Iterator[Scored]:
    """Every genuine pair, once."""
    rows = np.arange(len(people.labels))
    later = np.cumsum(people.sizes)[people.labels] - rows - 1
    for start in rows[::_GENUINE_ROWS]:
        part = slice(start, start + _GENUINE_ROWS)
        row, step = np.nonzero(np.arange(later[part].max()) < later[part, None])
        first, second = start + row, start + row + step + 1
        counted = people.counted(first, second)
        first, second = first[counted], second[counted]
        yield Scored(first, second, cosines(people.unit, first, second))


class TopImpostors:
    """At least the `count` highest impostor pairs (all, if there are fewer), and all that tie with them."""

    def __init__(self, people: People, count: int) -> None:
        self._people = people
        for self._floor in _floors(people, count):
            found, blocks = 0, []
            for block in _impostors_from(people, self._floor):
                found += len(block.score)
                blocks.append(block)
                if found > HELD_PAIRS:
                    blocks.clear()
            if found >= count:
                break
        self._held = Scored.join(blocks) if found <= HELD_PAIRS else None

    def __iter__(self) -> Iterator[Scored]:
        return _impostors_from(self._people, self._floor) if self._held is None else iter([self._held])

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """The scores at these ranks, where the highest has rank 0 and duplicates count."""
        if self._held is not None:
            return np.sort(self._held.score)[::-1][ranks]
        # One pass finds the narrow bins that hold those ranks, and another lists the scores in them.
        counts = np.zeros(_BINS + 2, np.int64)
        for block in self:
            np.add.at(counts, _bin(block.score), 1)
        wanted = np.zeros(len(counts), bool)
        bins = np.searchsorted(np.cumsum(counts), ranks, side="right")
        wanted[bins] = True
        listed = [np.unique(block.score[wanted[_bin(block.score)]], return_counts=True) for block in self]
        scores, repeats = map(np.concatenate, zip(*listed, strict=True))
        order = np.argsort(-scores)
        unlisted_above = np.cumsum(counts * ~wanted)[bins]
        return scores[order[np.searchsorted(np.cumsum(repeats[order]), ranks - unlisted_above, side="right")]]


def _bin(scores: np.ndarray) -> np.ndarray:
    return ((1 - scores) * (_BINS // 2) + 1).astype(np.int64).clip(0, _BINS + 1)


def _floors(people: People, count: int) -> Iterator[float]:
    """Ever lower scores that `count` pairs may reach, judged by a sample. They affect speed alone."""
    images = len(people.labels)
    if images > 128 and people.impostor_total:
        sample = people.subset(np.sort(np.random.default_rng(0).choice(images, images // 8, replace=False)))
        rank = 2 * count * sample.impostor_total // people.impostor_total + 16
        while rank < sample.impostor_total:
            yield float(TopImpostors(sample, rank + 1).at(np.array([rank]))[0])
            rank *= 4
    yield -math.inf


def _impostors_from(people: People, floor: float) -> Iterator[Scored]:
    """Every impostor pair that scores at least `floor`. A fast rough product rules out most others."""
    unit, device = people.unit, torch.device(people.device)
    rough, tile = torch.from_numpy(unit).to(device, _rough_type(device)), TILE[device.type]
    # Rounding two unit vectors to bfloat16 moves their product by at most 2^-7 + 2^-16 (Cauchy-Schwarz), and
    # summing in float32 by less than width x 2^-23. Rounding the product and the limit keeps their order.
    limit = floor - (2**-7 + 2**-15 + unit.shape[1] * 2**-23)
    for top, left in combinations_with_replacement(range(0, len(unit), tile), 2):
        rows, columns = slice(top, top + tile), slice(left, left + tile)
        places = _reaching(rough[rows], rough[columns], limit)
        exact = None
        if places is None:
            exact = cosine_matrix(unit[rows], unit[columns])
            places = np.flatnonzero(exact >= floor)
        row, column = np.divmod(places, len(unit[columns]))
        first, second = row + top, column + left
        wanted = people.counted(first, second) & (people.labels[first] != people.labels[second])
        first, second = first[wanted], second[wanted]
        score = cosines(unit, first, second) if exact is None else exact.ravel()[places[wanted]]
        yield Scored(first, second, score).take(score >= floor)


def _rough_type(device: torch.device) -> torch.dtype:
    # Not on CUDA, which may sum bfloat16 products in bfloat16 and so break the error bound.
    features = torch.cpu.get_capabilities()
    fast = device.type == "cpu" and (features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if fast else torch.float32


def _reaching(left: Tensor, right: Tensor, limit: float) -> np.ndarray | None:
    """Flat positions of the products that reach `limit`, or None if that rules out too few to be of use."""
    if limit <= 0:
        return None
    scores = (left @ right.T).flatten()
    if scores.is_cuda:
        places = (scores >= limit).nonzero()[:, 0].cpu().numpy()
    else:
        # Positive floats are ordered as their bits are, and NumPy searches integers several times faster.
        bits = torch.int16 if scores.itemsize == 2 else torch.int32
        places = np.flatnonzero(scores.view(bits).numpy() >= scores.new_tensor(limit).view(bits).item())
    return places if len(places) < len(scores) // 12 else None
