"""Writing a study's outputs: the time for a usual study, and how it grows with the runs stored."""

import random
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.timing import arguments, compare
from fairtrain.scores import ALL, AVG, METRICS, STD, summarise
from orchestrator.layout import Table
from orchestrator.store.records import (
    CountRecord,
    DataRecord,
    Provenance,
    RowRecord,
    RunRecord,
    ScoreLink,
    ScoreRecord,
    StateRecord,
    StoredScore,
    StudyRecord,
)
from orchestrator.store.store import Store
from orchestrator.store.versions import write_study

PROVENANCE = Provenance(
    finished="2027-01-01T12:00:00Z",
    device="cpu",
    threads=1,
    workers=1,
    versions={"python": "3.11", "torch": "2.13.0"},
    code={"loop": "5f1c09aa", "loss arcface": "b7e2d310"},
)
LEVELS = {"Amber": 0.87, "Birch": 0.70, "Cedar": 0.66, "Dune": 0.63}


def group_scores(metric: str, values: Mapping[str, float]) -> list[StoredScore]:
    """The scores of one metric: the given groups, then Avg, Std and an All."""
    avg, std = summarise(values, METRICS[metric].ddof)
    every = {**values, AVG: avg, STD: std, ALL: max(values.values())}
    return [StoredScore(metric=metric, group=group, value=value) for group, value in every.items()]


def planned_study(name: str, rows: Sequence[str], seeds: Sequence[int], **fields: Any) -> StudyRecord:
    """A study on generated faces whose runs each need a TAR on the test set. `fields` replace its own."""
    counts = [
        CountRecord(attribute="race", value=group, identities=people, images=10 * people)
        for group, people in zip(LEVELS, (420, 60, 60, 60), strict=True)
    ]
    data = DataRecord(
        name="train",
        source="generated",
        generated=True,
        fingerprint="c0ffee12",
        images=6000,
        identities=600,
        counts=counts,
        notes=[],
    )
    runs = [
        RunRecord(
            row=row,
            seed=seed,
            state=key,
            epochs=10,
            forks=[],
            scores=[ScoreLink(key=f"{key}-tar", split="test", protocol="tar", rate=1e-3, epoch=10)],
        )
        for index, row in enumerate(rows)
        for seed in seeds
        for key in [f"{name}-{index}-{seed}"]
    ]
    settings = {"loss": {"name": "arcface", "margin": 0.4}, "train": {"epochs": 10}}
    defaults = {
        "version": "1a2b3c4d",
        "description": "",
        "spec_file": f"{name}.yaml",
        "plugins": [],
        "table": Table().model_dump(),
        "figures": [],
        "rows": [
            RowRecord(
                name=row,
                variant=row,
                point={"method.weight": index / 20},
                settings=settings | {"method": {"name": "invreg", "weight": index / 20}},
                data=data.fingerprint,
            )
            for index, row in enumerate(rows)
        ],
        "runs": runs,
        "searches": [],
        "data": [data],
        "code": PROVENANCE.code,
    }
    return StudyRecord.model_validate({"name": name, "seeds": list(seeds)} | defaults | fields)


def fill_store(store: Store, name: str, runs: int, seeds: int = 5) -> None:
    """Store a finished study of `runs` runs with made-up scores."""
    study = planned_study(name, [f"row {index}" for index in range(runs // seeds)], range(seeds))
    draws = random.Random(0)
    for run in study.runs:
        history = [
            {"epoch": epoch, "seconds": 1.0, "lr": 0.1, "loss": 20 / (epoch + 1) + draws.random()}
            for epoch in range(run.epochs)
        ]
        scores = group_scores("tar", {group: draws.gauss(level, 0.01) for group, level in LEVELS.items()})
        store.write(f"states/{run.state}", StateRecord(history=history, provenance=PROVENANCE))
        store.write(f"scores/{run.scores[0].key}", ScoreRecord(scores=scores, provenance=PROVENANCE))
    write_study(store, study)


def _seconds(runs: int, seeds: int) -> tuple[float, float]:
    """CPU seconds to write the outputs, and to write them again with nothing changed."""
    from orchestrator.report.outputs import write_outputs
    from orchestrator.report.results import Results

    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        fill_store(store, "study", runs, seeds)
        times = [time.process_time()]
        for _ in range(2):
            write_outputs(Results(Store(folder), "study"))
            times.append(time.process_time())
    return times[1] - times[0], times[2] - times[1]


def main() -> None:
    few = 100 if arguments(__doc__).quick else 1000
    first, again = _seconds(15, seeds=3)
    compare("Outputs of 15 runs, unchanged", again, "the first time, with imports", first)
    small, large = (_seconds(runs, seeds=5)[0] for runs in (few, 10 * few))
    compare(f"Outputs of {10 * few:,} runs", large, f"ten times those of {few:,}", 10 * small)


if __name__ == "__main__":
    main()
