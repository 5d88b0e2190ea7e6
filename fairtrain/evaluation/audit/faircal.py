"""FairCal (Salvador et al., ICLR 2022): a beta calibration for each cluster of faces. It needs no groups."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairtrain.evaluation.audit.listed import Listed
from fairtrain.evaluation.counting.cosines import cosine_matrix
from fairtrain.evaluation.people import People

# K: clusters, N: bins of the cosine

IMAGES_PER_CLUSTER = 25
LOG_ODDS = 256.0
"""Scores are log-odds over this. As probabilities they would all round to 0 or 1, and tie."""
_MOST_LOG_ODDS = 250
_BINS = 1 << 13
_BLOCK = 1 << 20
_ITERATIONS = 50


@dataclass(frozen=True, eq=False)
class ClusterScores:
    """FairCal's scores for one set's images."""

    cluster: np.ndarray
    maps_4K: np.ndarray
    """Each cluster's A, B and E, and its number of calibration pairs."""
    unit: float = LOG_ODDS

    def __call__(self, cosines: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        rising, falling = _features(cosines)

        def own(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            a, b, e, pairs = self.maps_4K[:, self.cluster[rows]]
            return np.exp((a * rising + b * falling + e).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)), pairs

        (odds, pairs), (other_odds, other_pairs) = own(first), own(second)
        # The odds of the two probabilities' weighted mean, without forming either.
        weight, other_weight = pairs * (1 + other_odds), other_pairs * (1 + odds)
        return np.log((weight * odds + other_weight * other_odds) / (weight + other_weight)) / LOG_ODDS


@dataclass(frozen=True, eq=False)
class FairCal:
    kmeans: Any
    maps_4K: np.ndarray
    note: str

    @classmethod
    def fit(cls, validation: People | Listed, clusters: int) -> "FairCal":
        """From pairs of both kinds. A cluster that allows no fit of its own takes that of all pairs."""
        from sklearn.cluster import KMeans
        from sklearn.exceptions import ConvergenceWarning

        count = int(np.clip(len(validation.unit) // IMAGES_PER_CLUSTER, 1, clusters))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the iterations are capped on purpose
            kmeans = KMeans(count, n_init=1, random_state=0).fit(validation.unit.astype(float))
            touching_K2N, inside_K2N = _histograms(validation, kmeans.labels_, count)
            overall = _beta_map((touching_K2N + inside_K2N).sum(0) // 2)
            own = [_beta_map(each) if _overlaps(each) else None for each in touching_K2N]
        maps_K3 = np.array([overall if each is None else each for each in own])
        note = f"FairCal has only {count} of its {clusters} clusters." if count < clusters else ""
        if pooled := sum(each is None for each in own):
            note = f"FairCal has {count} clusters, of which {pooled} take the map of all pairs."
        return cls(kmeans, np.vstack([maps_K3.T, touching_K2N.sum((1, 2)).clip(1)]), note)

    def calibration(self, compared: People | Listed) -> ClusterScores:
        cluster = np.zeros(compared.rows.max() + 1, int)
        parts = np.array_split(compared.unit, compared.unit.size // _BLOCK + 1)
        cluster[compared.rows] = np.concatenate([self.kmeans.predict(part.astype(float)) for part in parts])
        return ClusterScores(cluster, self.maps_4K)


def _features(cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    epsilon = np.finfo(float).eps
    u = ((1 + cosines) / 2).clip(epsilon, 1 - epsilon)
    return np.log(u), -np.log(1 - u)


def _histograms(
    validation: People | Listed, cluster: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """By cluster, the impostor and genuine cosines of pairs with an image in it, and of those with both.

    The maps are fitted to these bins, so the cost of a fit does not grow with the number of pairs.
    """
    ends = np.zeros((2, count, 2, _BINS), np.int64)

    def add(
        own: np.ndarray, other: np.ndarray, same: np.ndarray, cosines: np.ndarray, counted: Any = 1
    ) -> None:
        bins = ((cosines + 1) * (_BINS / 2)).astype(np.intp).clip(0, _BINS - 1)
        places = (((own == other) * count + own) * 2 + same) * _BINS + bins
        np.add.at(
            ends.ravel(), places.ravel(), np.broadcast_to(counted, places.shape).astype(np.int64).ravel()
        )

    if isinstance(validation, Listed):
        one, other = cluster[validation.first], cluster[validation.second]
        add(one, other, validation.same, validation.cosines)
        add(other, one, validation.same, validation.cosines)
    else:
        unit, labels, rows = validation.unit.astype(float), validation.labels, np.arange(len(cluster))
        for part in np.array_split(rows, min(len(rows) ** 2 // _BLOCK + 1, len(rows))):
            cosines = cosine_matrix(unit[part], unit)
            add(cluster[part, None], cluster, labels[part, None] == labels, cosines, part[:, None] != rows)
    across, inside = ends[0], ends[1] // 2
    return across + inside, inside


def _overlaps(counts_2N: np.ndarray) -> bool:
    """Whether there are pairs of both kinds that no threshold separates. Otherwise no fit is finite."""
    impostor, genuine = (np.flatnonzero(kind) for kind in counts_2N)
    return bool(len(impostor) and len(genuine) and genuine[0] < impostor[-1] and impostor[0] < genuine[-1])


def _beta_map(counts_2N: np.ndarray) -> np.ndarray:
    """A, B and E by unpenalised logistic regression. A negative A, or else B, is fixed at 0 instead."""
    from sklearn.linear_model import LogisticRegression

    genuine, bins = np.nonzero(counts_2N)
    features = np.column_stack(_features((bins + 0.5) * (2 / _BINS) - 1))
    # The two logarithms are nearly collinear, which Newton's method minds least.
    model = LogisticRegression(C=np.inf, solver="newton-cg", max_iter=_ITERATIONS, tol=1e-10)

    def fit(*columns: int) -> np.ndarray:
        model.fit(features[:, columns], genuine, counts_2N[genuine, bins])
        found = np.r_[0, 0, model.intercept_]
        found[list(columns)] = model.coef_[0]
        return found

    both = fit(0, 1)
    return fit(1) if both[0] < 0 else fit(0) if both[1] < 0 else both
