"""The λ sweep on the fine-tuning recipe, from empty caches, beside a plain PyTorch loop. Starts Ray."""

import argparse
import multiprocessing
import os
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl

from benchmarks.commands import ROOT, timed
from benchmarks.plain_finetune import plain_finetune
from benchmarks.timing import compare
from fairtrain.data.splits import open_splits
from orchestrator.spec.study import load_study

SWEEP, RECIPE = ROOT / "studies/lambda_sweep.yaml", ROOT / "studies/recipes/finetune.yaml"
WEIGHTS, SEEDS = (0, 0.01, 0.05, 0.1, 0.2), (0, 1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path, help="a set of photographs, such as LFWcrop's manifest")
    parser.add_argument("--group", help="its demographic attribute")
    parser.add_argument("--all", action="store_true", help="run all 15 plain runs, and not one of each kind")
    options = parser.parse_args()
    settings = [
        f"data.source={options.faces.resolve()}",
        *([f"data.group={options.group}"] * bool(options.group)),
    ]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FAIRTRAIN_CACHE"] = f"{folder}/cache"
        given = [f"--set={each}" for each in settings]
        ours, _ = timed("orchestrator", "run", SWEEP, "--recipe", RECIPE, "--results", folder, *given)
        runs = pl.read_parquet(f"{folder}/lambda_sweep/runs.parquet").filter(
            split="test", metric="tar", group="All"
        )
        print(runs.pivot("seed", index="row", values="value"))

        recipe = load_study(RECIPE, settings).lines[0].settings
        splits, size = open_splits(recipe.data, False), recipe.model.input_size
        arrays = {}
        for prefix, faces in ("", splits.train), ("validation_", splits.validation), ("test_", splits.test):
            arrays |= {
                f"{prefix}images": faces.read(range(len(faces)), size),
                f"{prefix}labels": faces.labels,
            }
        np.savez(file := f"{folder}/faces.npz", **arrays)
        cores = len(os.sched_getaffinity(0))
        chosen = (
            [(weight, seed) for weight in WEIGHTS for seed in SEEDS] if options.all else [(0, 0), (0.05, 0)]
        )
        with multiprocessing.get_context("spawn").Pool(cores) as pool:
            found = pool.starmap(plain_finetune, [(file, recipe, *run) for run in chosen], chunksize=1)

    # A plain run's cost depends only on whether it has a penalty. The cores are taken to be never idle.
    by_kind = [
        [s for (s, _), run in zip(found, chosen, strict=True) if bool(run[0]) == kind]
        for kind in (False, True)
    ]
    theirs = len(SEEDS) * sum(fmean(by_kind[bool(weight)]) for weight in WEIGHTS) / cores
    their_tar, our_tar = fmean(tar for _, tar in found), runs["value"].mean()
    assert abs(their_tar - our_tar) < 0.04, (found, runs)
    print("Plain runs, in seconds:", ", ".join(f"{seconds:.0f}" for seconds, _ in found))
    baseline = f"plain runs on {cores} cores, from {len(found)} of them, mean TAR {their_tar:.3f}"
    compare(f"Fine-tuning, {len(runs)} runs, mean TAR {our_tar:.3f}", ours, baseline, theirs)


if __name__ == "__main__":
    main()
