"""`plan --probe`'s wall time beside the time that `run` then takes."""

import json
import tempfile

from benchmarks.commands import ROOT, timed
from benchmarks.timing import arguments

STUDIES = {
    "invreg/table_a4.yaml": ["data.identities=900"],
    "mixfair/table_4.yaml": ["model.width=32", "train.epochs=6"],
}


def main() -> None:
    few = ["seeds=0"] * arguments(__doc__).quick
    for study, settings in STUDIES.items():
        with tempfile.TemporaryDirectory() as folder:
            options = [
                ROOT / "studies" / study,
                "--results",
                folder,
                *(f"--set={each}" for each in settings + few),
            ]
            probing, output = timed("orchestrator", "plan", *options, "--probe", "--json")
            estimate, taken = (
                json.loads(output)["cost"]["wall_seconds"],
                timed("orchestrator", "run", *options)[0],
            )
        print(
            f"{study}: estimated {estimate:.0f} s in {probing:.0f} s, "
            f"and took {taken:.0f} s ({estimate / taken - 1:+.0%})"
        )


if __name__ == "__main__":
    main()
