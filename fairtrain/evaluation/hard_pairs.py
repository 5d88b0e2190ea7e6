"""Each group's worst mistakes: its lowest genuine pairs and its highest impostor pairs."""

from collections.abc import Iterable

import numpy as np

from fairtrain.evaluation.counting.scanning import BOTTOM, Scored, genuine_pairs, impostor_tiles
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import Result
from fairtrain.scores import ALL


def hard_pairs(people: People, count: int = 4) -> Result:
    """Arrays only. Up to `count` pairs of each kind for each group, or for All if there are no groups.

    `first` and `second` are rows of `embeddings`, with which another network can score the same pairs.
    """
    groups = dict(people.by_group()) or {ALL: people}
    found, same, group = [], [], []
    for code, members in enumerate(groups.values()):
        for genuine, blocks in ((True, genuine_pairs(members)), (False, [_top_impostors(members, count)])):
            first, second, score = _extreme(blocks, count, lowest=genuine)
            found.append(Scored(members.rows[first], members.rows[second], score))
            same += [genuine] * len(score)
            group += [code] * len(score)
    embeddings = np.empty(people.unit.shape, np.float16)
    embeddings[people.rows] = people.unit
    labels = {
        "same": np.array(same, bool),
        "group": np.array(group, int),
        "group_names": np.array(list(groups)),
    }
    return Result([], {"embeddings": embeddings, **Scored.join(found)._asdict(), **labels})


def _top_impostors(people: People, count: int) -> Scored:
    best = Scored.join([])
    for tile in impostor_tiles(people):
        first, second = tile.pairs(
            tile.perhaps_above(best.score[-1] if len(best.score) == count > 0 else BOTTOM)
        )
        block = Scored(first, second, people.scores(first, second))
        best = _extreme([best, block], count, lowest=False)
    return best


def _extreme(blocks: Iterable[Scored], count: int, lowest: bool) -> Scored:
    kept = Scored.join([])
    for block in blocks:
        kept = Scored.join([kept, block])
        kept = kept.take(np.argsort(kept.score if lowest else -kept.score, kind="stable")[:count])
    return kept
