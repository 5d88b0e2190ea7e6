"""The one threshold rule: accept scores above the highest impostor score that the rate cannot afford."""

import math

import numpy as np

from fairtrain.errors import InputError
from fairtrain.scores import FEW_PAIRS

FEW_FALSE_ACCEPTS = 10
TIE = 1e-6
"""Scores that differ by no more than this are equal but for rounding."""
TIED = "Impostor scores tie at the threshold, so the rate cannot be reached."


def check_rate(rate: float) -> float:
    if not 0 <= rate < 1:
        raise InputError(f"A false accept rate must be at least 0 and below 1, such as 1e-4, not {rate}.")
    return rate


def check_threshold(threshold: float) -> float:
    if not -1 <= threshold <= 1:
        raise InputError(f"A threshold is a cosine, from -1 to 1, such as 0.35, not {threshold}.")
    return threshold


def allowed_accepts(rate: float, impostors: int) -> int:
    """How many false accepts the rate allows. The threshold is the next highest impostor score."""
    return min(math.floor(check_rate(rate) * impostors + 1e-9), max(impostors - 1, 0))


def support_note(rate: float, impostors: int) -> str:
    """A warning if the threshold rests on only a few impostor pairs."""
    allowed = allowed_accepts(rate, impostors)
    if allowed >= FEW_FALSE_ACCEPTS or rate == 0:
        return ""
    start = f"{FEW_PAIRS} ({impostors:,}) for a rate of {rate:g}"
    if allowed == 0:
        return f"{start}: the threshold is the highest impostor score."
    return f"{start}: the threshold rests on {allowed} of them."


def is_tied(threshold: float, allowed: int, clear: int, tied: int) -> bool:
    """Whether a tie keeps the rate from being reached: it is at 1, or takes half the allowed false accepts.

    `clear` impostor scores lie above the tie. `tied` counts the pairs of people in it, since a few duplicate
    images explain a tie among few.
    """
    return threshold >= 1 - TIE or (clear <= allowed // 2 and tied >= FEW_FALSE_ACCEPTS)


def listed_threshold(ascending: np.ndarray, rate: float) -> tuple[float, bool]:
    """The threshold for these impostor scores, and whether a tie keeps the rate from being reached."""
    allowed = allowed_accepts(rate, len(ascending))
    threshold = float(ascending[-allowed - 1])
    start, stop = np.searchsorted(ascending, [threshold - TIE, threshold + TIE], side="right").tolist()
    return threshold, is_tied(threshold, allowed, len(ascending) - stop, stop - start)


def missing_pairs(genuine: int, impostors: int) -> str:
    """Why no true accept rate can be measured, if that is so."""
    if impostors == 0:
        return "No impostor pair: at least two people are needed."
    return "" if genuine else "No genuine pair: nobody has two images to compare."
