"""Finding embeddings that no longer tell people apart. They would score as tight and as fair as can be."""

from typing import Any

import numpy as np

from fairtrain.data.faceset import Pairs
from fairtrain.evaluation.counting.cosines import cosine_matrix, cosines, unit_rows
from fairtrain.evaluation.counting.threads import torch_threads
from fairtrain.evaluation.counting.threshold import FEW_FALSE_ACCEPTS, missing_pairs
from fairtrain.evaluation.people import People
from fairtrain.evaluation.results import Result, join_notes
from fairtrain.scores import ALL, SUMMARIES, Score, group_label

# Copies of one point stay nearer than this even in bfloat16. Untrained networks keep faces 0.03 apart.
_SAME_POINT = 1 - 1e-5
_SAMPLE = 256


def collapsed(people: People) -> dict[str, str]:
    """A reason for each group whose embeddings have collapsed, and for All if any or the whole set's have."""
    if "collapsed" not in people.memo:
        people.memo["collapsed"] = _collapsed(people)
    return people.memo["collapsed"]


def no_shared_threshold(people: People) -> str:
    """Why one threshold for all these people would mean nothing, if that is so."""
    return missing_pairs(1, people.impostor_total) or collapsed(people).get(ALL, "")


@torch_threads()
def _collapsed(people: People) -> dict[str, str]:
    everyone = _sample(np.arange(len(people.labels)))
    groups = [
        name
        for name in people.group_names
        if _mostly_shared(people, _sample(np.flatnonzero(people.members(name)[people.labels])), everyone)
    ]
    if not (groups or _mostly_shared(people, everyone, everyone)):
        return {}
    whose = f" of {', '.join(groups)}" if 0 < len(groups) < len(people.group_names) else ""
    return dict.fromkeys([*groups, ALL], _reason(whose))


def collapsed_list(impostor_scores: np.ndarray, whose: str = "") -> str:
    """The reason, if so many listed impostor pairs are at one point that wrong labels cannot explain it."""
    shared, listed = np.count_nonzero(impostor_scores >= _SAME_POINT), len(impostor_scores)
    return _reason(whose) if shared > min(listed / 2, max(listed / 100, FEW_FALSE_ACCEPTS)) else ""


def without_collapsed_lists(accuracy: Result, embeddings: Any, pairs: Pairs) -> Result:
    """Pair accuracy, made undefined for each group whose embeddings have collapsed and for all summaries."""
    scores, impostor = (
        cosines(unit_rows(embeddings), pairs.first, pairs.second),
        ~np.asarray(pairs.same, bool),
    )
    reasons = {ALL: collapsed_list(scores[impostor])}
    if pairs.group is not None:
        reasons = {
            name: collapsed_list(scores[impostor & (pairs.group.codes == code)], f" of {name}")
            for code, name in enumerate(map(group_label, pairs.group.names))
        }
    spoiled = np.array([bool(reason) for reason in reasons.values()], bool)
    reasons |= dict.fromkeys(SUMMARIES, join_notes(*reasons.values()))
    kept = [
        Score(score.metric, score.group, None, reasons[score.group]) if reasons[score.group] else score
        for score in accuracy.scores
    ]
    folds = np.where(spoiled[:, None], np.nan, accuracy.arrays["folds"])
    return Result(kept, accuracy.arrays | {"folds": folds})


def _reason(whose: str) -> str:
    return f"The embeddings{whose} have collapsed: different people share one point."


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: -(-len(rows) // _SAMPLE)]


def _mostly_shared(people: People, rows: np.ndarray, everyone: np.ndarray) -> bool:
    others = np.union1d(rows, everyone)
    shared = cosine_matrix(people.unit[rows], people.unit[others]) >= _SAME_POINT
    shared &= people.labels[rows, None] != people.labels[others]
    # An image that meets just one other is a photograph filed under two names.
    return bool((shared.sum(1) > 1).mean() > 0.5)
