"""Run every shipped study with five seeds, and copy its outputs to results/reference."""

import argparse
import shutil
from pathlib import Path

from benchmarks.commands import ROOT, timed
from orchestrator.spec.shipped import STUDIES, shipped_studies
from orchestrator.spec.study import load_study

WORK, REFERENCE = ROOT / "results/reference-work", ROOT / "results/reference"
PHOTOGRAPHS = STUDIES / "photographs"
COPIED = ("table.*", "runs.csv", "differences.csv", "study.json", "figures/*.pdf")
WITH_PAGE = ("lambda_sweep", "search")  # the pages of all would pass 10 MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lfwcrop", type=Path, help="its manifest with gender, to run the study on it alone")
    lfwcrop = parser.parse_args().lfwcrop
    options = [f"data.source={lfwcrop.resolve()}", "data.group=gender"] if lfwcrop else []
    generated = [path for path in shipped_studies() if path.parent != PHOTOGRAPHS]
    for path in [PHOTOGRAPHS / "tuned.yaml"] if lfwcrop else generated:
        name, given = load_study(path, options).name, [f"--set={each}" for each in options]
        seconds, _ = timed("orchestrator", "run", path, "--results", WORK, "--set=seeds=0,1,2,3,4", *given)
        shutil.rmtree(REFERENCE / name, ignore_errors=True)
        for pattern in COPIED + ("report.html",) * (name in WITH_PAGE):
            for file in (WORK / name).glob(pattern):
                target = REFERENCE / file.relative_to(WORK)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
        print(f"{name}: {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
