"""Run every shipped study with five seeds, and copy its outputs to results/reference."""

import shutil

from benchmarks.commands import ROOT, timed
from orchestrator.spec.shipped import shipped_studies
from orchestrator.spec.study import load_study

WORK, REFERENCE = ROOT / "results/reference-work", ROOT / "results/reference"
COPIED = ("table.*", "runs.csv", "differences.csv", "study.json", "figures/*.pdf")
WITH_PAGE = ("lambda_sweep", "search")  # the pages of all would pass 10 MB


def main() -> None:
    for path in shipped_studies():
        name = load_study(path).name
        seconds, _ = timed("orchestrator", "run", path, "--results", WORK, "--set", "seeds=0,1,2,3,4")
        shutil.rmtree(REFERENCE / name, ignore_errors=True)
        for pattern in COPIED + ("report.html",) * (name in WITH_PAGE):
            for file in (WORK / name).glob(pattern):
                target = REFERENCE / file.relative_to(WORK)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
        print(f"{name}: {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
