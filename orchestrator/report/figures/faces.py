"""Figures that show faces. Real people appear only if the spec asks for that."""

from collections.abc import Sequence

import numpy as np

from orchestrator.layout import Figure
from orchestrator.report.comparability import conditions_by_row
from orchestrator.report.figures.identities import Arrays, group_name, stored_arrays
from orchestrator.report.figures.style import Chart, NothingToDraw, need, panels, wrap
from orchestrator.report.results import Results

_PAIRS_PER_KIND = 3


def partition_faces(results: Results, spec: Figure) -> Chart:
    _require_permission(results, spec, "train")
    strips = {}
    for row, by_seed in stored_arrays(results, spec, "partition_faces").items():
        seed, arrays = next(iter(by_seed.items()))
        places = list(zip(arrays["partition"].tolist(), arrays["subset"].tolist(), strict=True))
        for partition, subset in sorted(set(places)):
            if spec.partition in (None, partition + 1):
                own = arrays["images"][[place == (partition, subset) for place in places]]
                title = f"{row}, seed {seed}: partition {partition + 1}, subset {subset + 1}"
                strips[title] = _side_by_side(own)
    need(strips, "a partition")
    figure, axes = panels(len(strips), 1, 0.8)
    figure.set_figwidth(5.2)
    for ax, (title, strip) in zip(axes, strips.items(), strict=True):
        ax.imshow(strip, interpolation="none")
        ax.set_title(title, loc="left", pad=3)
        ax.set_anchor("W")
        ax.set_axis_off()
    return Chart(figure, "Sample training faces from each subset. Subset numbers are arbitrary.")


def hard_pairs(results: Results, spec: Figure) -> Chart:
    _require_permission(results, spec, "test")
    found = stored_arrays(results, spec, "hard_pairs")
    chooser = next(iter(found))
    seed, arrays = next(iter(found[chooser].items()))
    # Pairs are positions in the chooser's test set, which in another set are other images.
    sets = conditions_by_row(results.study)["", "hard_pairs", ""]
    embeddings = {
        row: by_seed.get(seed, next(iter(by_seed.values())))["embeddings"]
        for row, by_seed in found.items()
        if (seed in by_seed or results.finished & {row, chooser}) and sets[row] == sets[chooser]
    }
    codes = np.unique(arrays["group"])
    need(codes, "a pair")
    across = 2 * _PAIRS_PER_KIND
    figure, axes = panels(across * len(codes), across, 0.8 + 0.11 * len(embeddings))
    for ax in axes:
        ax.set(xticks=[], yticks=[], frame_on=False)
    for line, code in enumerate(codes):
        for start, same in ((line * across, True), (line * across + _PAIRS_PER_KIND, False)):
            for ax, pair in zip(axes[start:], _hardest(arrays, code, same), strict=False):
                images = [arrays["first_images"][pair], arrays["second_images"][pair]]
                ax.imshow(_side_by_side(images), interpolation="none")
                ends = [arrays["first"][pair], arrays["second"][pair]]
                cosines = [np.dot(*own[ends].astype(float)) for own in embeddings.values()]
                ax.set_xlabel(
                    "\n".join(f"{n}: {cosine:.2f}" for n, cosine in enumerate(cosines, 1)), fontsize=7
                )
                ax.set_title("Same person" if same else "Two people", fontsize=7, pad=2)
        axes[line * across].set_ylabel(wrap(group_name(arrays, code), 12))
    key = "; ".join(f"{number}: {row}" for number, row in enumerate(embeddings, 1))
    figure.suptitle(wrap(f"Cosine under {key}", 110), fontsize=8)
    return Chart(
        figure,
        f"The genuine pairs that {chooser} scores lowest and the impostor pairs that it scores highest (seed "
        f"{seed}). They were chosen as its worst, so any other row tends to look better on them.",
    )


def _hardest(arrays: Arrays, code: int, same: bool) -> np.ndarray:
    pairs = np.flatnonzero((arrays["group"] == code) & (arrays["same"] == same))
    return pairs[np.argsort(arrays["score"][pairs] * (1 if same else -1), kind="stable")][:_PAIRS_PER_KIND]


def _side_by_side(images: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    gap = max(1, images[0].shape[1] // 32)
    return np.hstack([np.pad(image, ((0, 0), (0, gap), (0, 0)), constant_values=255) for image in images])


def _require_permission(results: Results, spec: Figure, set_name: str) -> None:
    generated = [data.generated for data in results.study.data if data.name == set_name]
    if not (spec.real_faces or (generated and all(generated))):
        raise NothingToDraw("it would show real people. Give the figure `real_faces: true` to allow that")
