"""Every shipped study, at a tiny size."""

import csv

import pytest

from orchestrator.spec.shipped import STUDIES, shipped_studies
from orchestrator.spec.study import load_study
from tests.studying import debug_run, scores


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.mark.parametrize("path", shipped_studies(), ids=lambda path: str(path.relative_to(STUDIES)))
def test_a_shipped_study_runs_to_its_table_and_figures(path, results):
    assert debug_run(path, results, "--recipe", STUDIES / "recipes/tiny.yaml", "--set", "seeds=0") == 0
    study = load_study(path)
    with (results / study.name / "table.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert "generated faces" in (results / study.name / "table.md").read_text()
    if study.table.of == "scores":
        assert len(lines) == len(study.lines)
        assert {line["row"] for line in lines} == {
            key[0] for key, value in scores(results, study.name).items() if value
        }
    drawn = " ".join(path.name for path in (results / study.name / "figures").glob("*.pdf"))
    assert [figure.kind for figure in study.figures if figure.kind not in drawn] == []
