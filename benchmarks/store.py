"""`plan`, `status` and `report` as whole commands, on a store of 1,000 runs and one of 10,000."""

import json
import random
import tempfile
from pathlib import Path

from benchmarks.commands import timed
from benchmarks.report import LEVELS, PROVENANCE, group_scores
from benchmarks.timing import arguments, compare
from orchestrator.plan.study import plan
from orchestrator.plan.version import study_record
from orchestrator.spec.study import load_study
from orchestrator.store import Store
from orchestrator.store.records import ScoreRecord, StateRecord
from orchestrator.store.versions import write_study


def finished_study(folder: Path, runs: int) -> Path:
    """A real plan, with made-up scores stored under its keys."""
    spec, store, draws = folder / "study.yaml", Store(folder), random.Random(0)
    weights = [index / 1000 for index in range(1, runs // 5 + 1)]
    spec.write_text(
        json.dumps(
            {
                "base": {"method": {"name": "invreg"}},
                "grid": {"method.weight": weights},
                "seeds": [0, 1, 2, 3, 4],
            }
        )
    )
    planned = plan(load_study(spec), store)
    write_study(store, study_record(planned, planned.rows, []))
    for run in planned.runs:
        history = [{"epoch": epoch, "seconds": 1.0, "loss": draws.random()} for epoch in range(run.epochs)]
        store.write(f"states/{run.keys[-1]}", StateRecord(history=history, provenance=PROVENANCE))
        for key in run.scorings.values():
            scores = group_scores("tar", {group: draws.gauss(level, 0.01) for group, level in LEVELS.items()})
            store.write(f"scores/{key}", ScoreRecord(scores=scores, provenance=PROVENANCE))
    return spec


def seconds(runs: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        planning, planned = timed(
            "orchestrator", "plan", finished_study(folder, runs), "--results", folder, "--json"
        )
        assert json.loads(planned)["runs_done"] == runs
        return {"plan": planning} | {
            command: timed("orchestrator", command, folder / "study")[0] for command in ("status", "report")
        }


def main() -> None:
    few = 100 if arguments(__doc__).quick else 1000
    print(f"--help: {timed('orchestrator', '--help')[0]:.2f} s")
    small, large = seconds(few), seconds(10 * few)
    for command in small:
        compare(
            f"{command} of {10 * few:,} runs",
            large[command],
            f"ten times that of {few:,}",
            10 * small[command],
        )


if __name__ == "__main__":
    main()
