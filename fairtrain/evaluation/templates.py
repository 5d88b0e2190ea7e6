"""TAR at FAR on listed pairs of templates, as IJB-B and IJB-C are scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fairtrain.data.faceset import Templates
from fairtrain.errors import InputError
from fairtrain.evaluation.collapse import collapsed_list
from fairtrain.evaluation.counting.cosines import as_array, cosines, unit_rows
from fairtrain.evaluation.counting.threshold import (
    TIED,
    check_rate,
    listed_threshold,
    missing_pairs,
    support_note,
)
from fairtrain.evaluation.results import Result
from fairtrain.scores import ALL, Score

_IMAGES = 1 << 13
_PAIRS = 1 << 19
_TABLE = 1 << 22


def template_tar(embeddings: Any, templates: Templates, rates: Sequence[float]) -> list[Result]:
    """`template_tar` at each rate, from raw embeddings that already include their mirror images'."""
    ids, unit = pool_templates(embeddings, templates.template, templates.media, templates.detector_score)
    unit = unit.astype(float)  # once, and not for each block
    same = np.asarray(templates.same, bool)
    scores = np.empty(len(same))
    for start in range(0, len(same), _PAIRS):
        part = slice(start, start + _PAIRS)
        scores[part] = cosines(
            unit, *(_positions(ids, end[part]) for end in (templates.first, templates.second))
        )
    return tar_from_scores(scores, same, rates)


def tar_from_scores(scores: np.ndarray, same: np.ndarray, rates: Sequence[float]) -> list[Result]:
    """`template_tar` at each rate from pairs' scores, with the arrays `threshold` and `far` (achieved)."""
    genuine, impostor = scores[same], scores[~same]
    rates = list(map(check_rate, rates))
    if reason := missing_pairs(len(genuine), len(impostor)) or collapsed_list(impostor):
        return [_undefined(reason) for _ in rates]
    impostor.sort()
    results = []
    for rate in rates:
        threshold, tied = listed_threshold(impostor, rate)
        tar = float((genuine > threshold).mean())
        if tar < 1 and tied:
            results.append(_undefined(TIED))
            continue
        achieved = (len(impostor) - np.searchsorted(impostor, [threshold], side="right")) / len(impostor)
        score = Score("template_tar", ALL, tar, support_note(rate, len(impostor)))
        results.append(Result([score], {"threshold": np.array([threshold]), "far": achieved}))
    return results


def _undefined(reason: str) -> Result:
    return Result([Score("template_tar", ALL, None, reason)])


def pool_templates(
    embeddings: Any, template: np.ndarray, media: np.ndarray, detector_score: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted template ids, and for each the normalised sum of its media's mean weighted embeddings."""
    embeddings = as_array(embeddings)
    ids, owner = np.unique(template, return_inverse=True)
    medium = np.unique(media, return_inverse=True)[1]
    _, source, frames = np.unique(medium * len(ids) + owner, return_inverse=True, return_counts=True)
    weights = detector_score / frames[source]
    sums = torch.zeros(len(ids), embeddings.shape[1], dtype=torch.float64)
    for start in range(0, len(owner), _IMAGES):
        part = slice(start, start + _IMAGES)
        sums.index_add_(
            0, torch.from_numpy(owner[part]), torch.from_numpy(embeddings[part] * weights[part, None])
        )
    return ids, unit_rows(sums)


def _positions(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    if ids[0] >= 0 and ids[-1] < _TABLE:
        # Real ids are small enough for a table, which is many times faster than a search.
        table = np.zeros(ids[-1] + 1, np.int32)
        table[ids] = np.arange(len(ids))
        positions = table.take(wanted, mode="clip")
    else:
        positions = np.searchsorted(ids, wanted).clip(max=len(ids) - 1)
    if (unknown := ids[positions] != wanted).any():
        raise InputError(f"The pair list names template {wanted[unknown.argmax()]}, which has no images.")
    return positions
