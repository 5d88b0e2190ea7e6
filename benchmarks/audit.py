"""A full audit: against the same figures from NumPy and scikit-learn, and its cost at each rate."""

import tempfile
import time
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np

from benchmarks.evaluation import IMAGES_EACH, WIDTH, embeddings_of, in_own_process
from benchmarks.timing import arguments, best_seconds, compare
from fairtrain.evaluation import People, all_pairs, error_rates
from fairtrain.evaluation.files import score_embeddings

GROUPS, FPR, NOISE = 4, 1e-3, 2.2
RATES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)


def ours(embeddings: np.ndarray, labels: np.ndarray, device: str) -> np.ndarray:
    """With intervals and every summary, which the baseline goes without."""
    result = error_rates(People.of(embeddings, labels, labels % GROUPS, device), FPR, intervals=True)
    groups = list(map(str, range(GROUPS)))
    rates = [result.score(metric, group).value for group in groups for metric in ("fmr", "fnmr", "eer")]
    matrix = result.arrays["matrix_false_matches"] / result.arrays["matrix_pairs"]
    return np.array([*rates, result.score("eer").value, *matrix[np.triu_indices(GROUPS)]])


def plain(embeddings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The threshold, each group's rates, DET curve and histograms, the EERs and the matrix, in float32."""
    from sklearn.metrics import roc_curve

    def equal_error_rate(same: np.ndarray, scores: np.ndarray) -> float:
        fmr, tpr, _ = roc_curve(same, scores, drop_intermediate=False)
        best = np.abs(fmr + tpr - 1).argmin()
        return (fmr[best] + 1 - tpr[best]) / 2

    unit, groups = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), labels % GROUPS
    blocks = {}
    for one, other in combinations_with_replacement(range(GROUPS), 2):
        scores = unit[groups == one] @ unit[groups == other].T
        same = labels[groups == one, None] == labels[groups == other]
        once = np.triu(np.ones_like(same), 1) if one == other else np.ones_like(same)
        blocks[one, other] = same[once], scores[once]
    same, scores = map(np.concatenate, zip(*blocks.values(), strict=True))
    overall, impostor = equal_error_rate(same, scores), scores[~same]
    rank = len(impostor) - 1 - int(FPR * len(impostor))
    threshold, rates = np.partition(impostor, rank)[rank], []
    for group in range(GROUPS):
        same, scores = blocks[group, group]
        for kind in (same, ~same):
            np.histogram(scores[kind], 400, (-1, 1))
        rates += [
            (scores[~same] > threshold).mean(),
            (scores[same] <= threshold).mean(),
            equal_error_rate(same, scores),
        ]
    return np.array(
        [*rates, overall, *((scores[~same] > threshold).mean() for same, scores in blocks.values())]
    )


def command_alone(folder: Path, rate: float, device: str) -> float:
    """All that `evaluate --embeddings --fpr RATE --far RATE` computes, from the files on."""
    start = time.perf_counter()
    score_embeddings(folder / "embeddings.npy", folder / "labels.csv", None, rate, rate, device).as_json()
    return time.perf_counter() - start


def all_pairs_alone(folder: Path, rate: float, device: str) -> float:
    embeddings = np.load(folder / "embeddings.npy", mmap_mode="r")
    labels, start = np.arange(len(embeddings)) // IMAGES_EACH, time.perf_counter()
    all_pairs(People.of(embeddings, labels, labels % GROUPS, device), rate, intervals=True)
    return time.perf_counter() - start


def write_files(folder: Path, images: int) -> float:
    labels = np.arange(images) // IMAGES_EACH
    np.save(folder / "embeddings.npy", embeddings_of(labels, NOISE))
    (folder / "labels.csv").write_text(
        "identity,group\n" + "".join(f"{each},{each % GROUPS}\n" for each in labels)
    )
    return 0.0


def main() -> None:
    options = arguments(__doc__)
    many, images, rates = (2_000, 1_000, RATES[:1]) if options.quick else (60_000, 10_000, RATES)
    # These come first, as a child process starts with its parent's peak memory.
    with tempfile.TemporaryDirectory() as name:
        in_own_process(write_files, Path(name), many)
        for title, work in (("evaluate", command_alone), ("all_pairs alone", all_pairs_alone)):
            for rate in rates:
                cost = in_own_process(work, Path(name), rate, options.device)
                print(f"{title}, {many:,} x {WIDTH}, rate {rate:g}: {cost}", flush=True)

    labels = np.arange(images) // IMAGES_EACH
    embeddings, found = embeddings_of(labels, NOISE), {}
    our_time, plain_time = best_seconds(
        lambda: found.update(ours=ours(embeddings, labels, options.device)),
        lambda: found.update(plain=plain(embeddings, labels)),
        repeats=2,
        device=options.device,
    )
    np.testing.assert_allclose(found["ours"], found["plain"], rtol=5e-3)
    compare(f"A full audit, {images:,} x {WIDTH}", our_time, "NumPy and scikit-learn", plain_time)


if __name__ == "__main__":
    main()
