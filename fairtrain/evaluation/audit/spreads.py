"""How unequal the groups' error rates are, in the measures of the biometrics field.

FDR is from Pereira and Marcel (2020). The inequity rate and max over geometric mean are NIST's, and GARBE is
from Howard et al. (2022). Each is a weighted sum, over one or two lists of rates, of a spread that is 0 for
equal rates. No epsilon is added: a ratio to a rate of 0 is missing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairtrain.intervals import Estimate, spread_interval


@dataclass(frozen=True)
class Spread:
    of: Literal["rates", "logarithms", "shares"]
    """What it is a spread of. Shares are the rates over their mean."""
    measure: Callable[[np.ndarray], np.ndarray]
    """Along the last axis. It must scale with the gaps, and ignore what is added to all."""
    shown: Callable[[np.ndarray], np.ndarray] = np.positive


def _range(values: np.ndarray) -> np.ndarray:
    return values.max(-1) - values.min(-1)


def _gini(shares: np.ndarray) -> np.ndarray:
    """With the factor G/(G−1), which makes it 1 if one group has every error."""
    count = shares.shape[-1]
    return np.sort(shares, axis=-1) @ (2 * np.arange(count) - count + 1) / (count * (count - 1))


RANGE = Spread("rates", _range)
MAX_MIN = Spread("logarithms", _range, np.exp)
MAX_GEOMEAN = Spread("logarithms", lambda logs: logs.max(-1) - logs.mean(-1), np.exp)
GINI = Spread("shares", _gini)
SINGLE = {"range": RANGE, "max_min": MAX_MIN, "max_geomean": MAX_GEOMEAN, "gini": GINI}
JOINT = {"fdr": Spread("rates", _range, lambda gap: 1 - gap), "inequity_rate": MAX_MIN, "garbe": GINI}


@dataclass(frozen=True)
class Term:
    """One list of rates, by group, with its weight."""

    weight: float
    error: str
    """What the rates count, such as `false match`."""
    rates: dict[str, Estimate]


def spread_of(spread: Spread, terms: Sequence[Term], note: str = "") -> Estimate:
    """The measure, for terms that have a value for each of the same two or more groups."""
    terms = [term for term in terms if term.weight]
    for term in terms:
        clean = [name for name, rate in term.rates.items() if not rate.value]
        if clean and spread.of == "logarithms":
            return Estimate(None, f"No {term.error} in {', '.join(clean)}, so the ratio is unbounded.")
        if len(clean) == len(term.rates) and spread.of == "shares":
            return Estimate(None, f"No {term.error} in any group, so there is nothing to share out.")
    rates = [rate for term in terms for rate in term.rates.values()]
    rates_G = np.array([rate.value for rate in rates]).reshape(len(terms), -1)

    def measure(values: np.ndarray) -> np.ndarray:
        parts = np.split(values, len(terms), axis=-1)
        return np.sum(
            [term.weight * spread.measure(part) for term, part in zip(terms, parts, strict=True)], 0
        )

    def moved(changes: list[np.ndarray]) -> np.ndarray:
        """How the values that are spread follow changes in the rates, to first order."""
        changes_BG = np.stack(changes, 1).reshape(-1, *rates_G.shape)
        if spread.of == "logarithms":
            changes_BG = changes_BG / rates_G
        elif spread.of == "shares":
            changes_BG = (changes_BG - shares_G * changes_BG.mean(-1, keepdims=True)) / mean
        return changes_BG.reshape(len(changes_BG), -1)

    mean = rates_G.mean(1, keepdims=True)
    shares_G = rates_G / np.where(mean > 0, mean, 1)
    values_G = (
        np.log(rates_G) if spread.of == "logarithms" else shares_G if spread.of == "shares" else rates_G
    ).ravel()
    value = float(spread.shown(measure(values_G)))
    # Resampling never moves a rate of 0, and would make a spread among such rates look certain.
    if not all(rate.has_interval for rate in rates) or not rates_G.any():
        return Estimate(value, note)
    ends = np.array(spread_interval(values_G, moved([rate.student_errors for rate in rates]), measure))
    low, high = np.sort(spread.shown(ends if spread.of == "logarithms" else ends.clip(max=1))).tolist()
    changes = measure(values_G + moved([rate.deviations for rate in rates])) - measure(values_G)
    draws = value * (1 + changes) if spread.of == "logarithms" else spread.shown(measure(values_G) + changes)
    identities = min(rate.identities for rate in rates)
    return Estimate(value, note, draws, identities, ends=(min(low, value), max(high, value)))
