"""The all-pairs protocol against faiss and the bare product, and IJB-C's pairs at two sizes."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch

from benchmarks.timing import arguments, best_seconds, compare
from fairtrain.data.faceset import Pairs, Templates
from fairtrain.evaluation.allpairs import all_pairs
from fairtrain.evaluation.counting.threshold import allowed_accepts
from fairtrain.evaluation.people import People
from fairtrain.evaluation.templates import template_tar

WIDTH, FPR, IMAGES_EACH, TILE = 512, 1e-5, 4, 1024
IJBC = {"images": 469_375, "templates": 23_124, "gallery": 3_531, "pairs": 15_658_489}


def embeddings_of(labels: np.ndarray, noise: float) -> np.ndarray:
    """Noisy copies of one random centre for each label, made in parts so as not to raise the peak memory."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((labels.max() + 1, WIDTH), np.float32)
    embeddings = random.standard_normal((len(labels), WIDTH), np.float32)
    for start in range(0, len(labels), TILE):
        part = slice(start, start + TILE)
        embeddings[part] = noise * embeddings[part] + centres[labels[part]]
    return embeddings


def ours(embeddings: np.ndarray, labels: np.ndarray, device: str, intervals: bool = False) -> np.ndarray:
    return all_pairs(People.of(embeddings, labels, labels % 4, device), FPR, intervals).arrays["accepts"]


def with_faiss(embeddings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """True and false accepts from each image's exact nearest neighbours, in one search with just enough."""
    import faiss

    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    scores, others = faiss.knn(unit, unit, IMAGES_EACH + 12, faiss.METRIC_INNER_PRODUCT)
    once, same = others > np.arange(len(unit))[:, None], labels[others] == labels[:, None]
    allowed = allowed_accepts(FPR, len(unit) * (len(unit) - IMAGES_EACH) // 2)
    threshold = np.sort(scores[once & ~same])[-allowed - 1]
    assert scores[:, -1].max() < threshold, "too few neighbours for exact counts"
    return np.array([(scores[once & kind] > threshold).sum() for kind in (same, ~same)])


def bare_product(embeddings: np.ndarray, device: str) -> None:
    """The float32 product of half the pairs, by tiles into one buffer, with nothing done to it."""
    tile = TILE if device == "cpu" else 4 * TILE
    blocks = torch.from_numpy(embeddings).to(device).split(tile)
    buffer = torch.empty(tile * tile, device=device)
    for index, rows in enumerate(blocks):
        for columns in blocks[index:]:
            torch.mm(rows, columns.T, out=buffer[: len(rows) * len(columns)].view(len(rows), -1))


def all_pairs_alone(images: int, device: str) -> float:
    labels = np.arange(images) // IMAGES_EACH
    embeddings = embeddings_of(labels, noise=1.8)
    return best_seconds(lambda: ours(embeddings, labels, device, intervals=True), repeats=1)[0]


def templates_alone(share: float) -> float:
    """Score IJB-C's numbers times `share`, with pairs listed as its are: by gallery template."""
    images, templates, gallery, pairs = (round(count * share) for count in IJBC.values())
    random = np.random.default_rng(0)
    template = np.sort(np.r_[np.arange(templates), random.integers(templates, size=images - templates)])
    first = np.sort(random.integers(gallery, size=pairs, dtype=np.int32))
    second = random.integers(gallery, templates, size=pairs, dtype=np.int32)
    listed = Pairs(first, second, first == second % gallery)
    media, quality = np.arange(images) // 3, random.uniform(0.5, 1, images)
    embeddings = embeddings_of(template % gallery, noise=7)
    start = time.perf_counter()
    template_tar(
        embeddings, Templates(template, media, quality, lambda: (listed, "")), 10.0 ** -np.arange(1, 7)
    )
    return time.perf_counter() - start


def _with_peak(work: Callable[..., float], *args: object) -> str:
    seconds = work(*args)
    kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{seconds:.3g} s, {kibibytes * 1024 / 1e9:.2f} GB at the peak"


def in_own_process(work: Callable[..., float], *args: object) -> str:
    """Its seconds, and the peak memory of a whole process that does nothing else, inputs included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *args).result()


def main() -> None:
    options = arguments(__doc__)
    images, share = (4_000, 0.02) if options.quick else (40_000, 1.0)
    work = f"All pairs, {images:,} x {WIDTH}"
    # These come first, as a child process starts with its parent's peak memory.
    for part in (share / 10, share):
        print(
            f"IJB-C, {round(IJBC['pairs'] * part):,} pairs: {in_own_process(templates_alone, part)}",
            flush=True,
        )
    print(f"{work}, with intervals: {in_own_process(all_pairs_alone, images, options.device)}", flush=True)

    labels = np.arange(images) // IMAGES_EACH
    embeddings = embeddings_of(labels, noise=1.8)
    counts = {}
    our_time, faiss_time, bare_time = best_seconds(
        lambda: counts.update(ours=ours(embeddings, labels, options.device)),
        lambda: counts.update(faiss=with_faiss(embeddings, labels)),
        lambda: bare_product(embeddings, options.device),
        repeats=2,
        device=options.device,
    )
    assert np.array_equal(counts["ours"], counts["faiss"]), counts
    compare(work, our_time, "faiss exact search on the CPU", faiss_time)
    compare(work, our_time, "bare float32 product of half the pairs", bare_time)


if __name__ == "__main__":
    main()
