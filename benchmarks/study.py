"""Whole studies beside the alternatives: start-up, the λ sweep, and one more trial. Starts stock Ray."""

import json
import shutil
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl

from benchmarks.commands import ROOT, timed
from benchmarks.timing import arguments, best_seconds, compare
from fairtrain.data.settings import GeneratedData
from fairtrain.data.splits import open_splits

# The least that a trial can do here: one step on 16 tiny images, a checkpoint, and a validation score.
EMPTY_SEARCH = """
base:
  data: {identities: 8, images: 2, test_identities: 2, test_images: 2}
  model: {input_size: 8, width: 4, embedding_size: 16}
  train: {epochs: 1, batch_size: 16}
seeds: [0]
search: {trials: TRIALS, space: {train.lr: {low: 1e-6, high: 0.1, log: true}}}
"""


def alternative(way: str, data: object, runs: list[tuple[float, int]]) -> tuple[float, list[float]]:
    seconds, output = timed("benchmarks.alternatives", way, data, json.dumps(runs))
    line = next(line for line in output.splitlines() if line.startswith("scores "))
    return seconds, json.loads(line.removeprefix("scores "))


def sweep(folder: Path, seeds: list[int]) -> None:
    splits = open_splits(GeneratedData(), False)
    train, test = splits.train, splits.test
    np.savez(
        folder / "faces.npz",
        images=train.read(range(len(train)), 32),
        labels=train.labels,
        test_images=test.read(range(len(test)), 32),
        test_labels=test.labels,
        test_groups=test.attribute("race").codes,
    )
    ours, _ = timed(
        "orchestrator",
        "run",
        ROOT / "studies/lambda_sweep.yaml",
        "--results",
        folder,
        "--set",
        f"seeds={seeds}",
    )
    scores = pl.read_parquet(folder / "lambda_sweep/runs.parquet").filter(
        split="test", metric="tar", group="Avg"
    )["value"]
    runs = [(weight, seed) for seed in seeds for weight in (0, 0.01, 0.05, 0.1, 0.2)]
    for way, name in (("pool", "plain runs in a process pool"), ("ray", "Tune + Train as documented")):
        seconds, theirs = alternative(way, folder / "faces.npz", runs)
        # The random streams differ, so the answers agree only as well as two sets of seeds do.
        assert len(theirs) == len(scores)
        assert abs(fmean(theirs) - fmean(scores)) < 0.04, (theirs, scores)
        compare(
            f"λ sweep of {len(runs)} runs, mean TAR {fmean(scores):.3f}",
            ours,
            f"{name}, mean TAR {fmean(theirs):.3f}",
            seconds,
        )


def one_more_trial(folder: Path, our_more: int, their_more: int) -> None:
    def ours(trials: int) -> float:
        (folder / "empty.yaml").write_text(EMPTY_SEARCH.replace("TRIALS", str(trials)))
        return timed("orchestrator", "run", folder / "empty.yaml", "--results", folder / str(trials))[0]

    def theirs(trials: int) -> float:
        return alternative("ray", "", [(0, seed) for seed in range(trials)])[0]

    each = (ours(8 + our_more) - ours(8)) / our_more
    compare(
        "One more trial",
        each,
        "Tune + Train as documented",
        (theirs(2 + their_more) - theirs(2)) / their_more,
    )


def start_up(folder: Path, repeats: int) -> None:
    (folder / "two.yaml").write_text(f"extends: {ROOT / 'studies/recipes/tiny.yaml'}\nseeds: [0, 1]")

    def ours() -> None:
        shutil.rmtree(folder / "start", ignore_errors=True)
        timed("orchestrator", "run", folder / "two.yaml", "--results", folder / "start")

    two_runs, bare = best_seconds(ours, lambda: timed("benchmarks.one_task"), repeats=repeats)
    compare("Two tiny runs", two_runs, "starting Ray and one task that steps an optimiser", bare)


def main() -> None:
    quick = arguments(__doc__).quick
    with tempfile.TemporaryDirectory() as folder:
        start_up(Path(folder), 1 if quick else 3)
        sweep(Path(folder), [0] if quick else [0, 1, 2])
        one_more_trial(Path(folder), *((40, 2) if quick else (120, 8)))


if __name__ == "__main__":
    main()
