"""Every shipped study, at a tiny size."""

import csv

import pytest

from fairtrain.training.schedule import check
from orchestrator import run_study
from orchestrator.spec.shipped import STUDIES, shipped_studies
from orchestrator.spec.study import load_study
from tests.studying import debug_run, scores, write_faces


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.mark.parametrize("path", shipped_studies(), ids=lambda path: str(path.relative_to(STUDIES)))
def test_a_shipped_study_runs_to_its_table_and_figures(path, results):
    assert debug_run(path, results, "--recipe", STUDIES / "recipes/tiny.yaml", "--set", "seeds=0") == 0
    study = load_study(path, recipe=STUDIES / "recipes/tiny.yaml")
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


@pytest.mark.parametrize("name", ["mobilefacenet", "vit", "adaface", "cvlface", "cvlface_cosine"])
def test_a_published_recipe_trains_when_it_is_scaled_down(name, tmp_path):
    write_faces(tmp_path / "train")
    write_faces(tmp_path / "test", seed=1)
    full = load_study(
        path := STUDIES / f"recipes/{name}.yaml",
        paths := {"data.source": str(tmp_path / "train"), "data.test.source": str(tmp_path / "test")},
    )
    settings = full.lines[0].settings
    check(settings.setup, None, settings.resources.workers)
    small = {"model.input_size": 16, "train.batch_size": 6, "data.max_identities": 2, "data.max_images": 3}
    small |= {"train.epochs": 1, "train.warmup_epochs": 0, "resources.workers": 1, "resources.gpus": 0}
    small |= (
        {"model.stage": 0} if name == "vit" else {} if name == "mobilefacenet" else {"model.name": "small"}
    )
    results = run_study(path, tmp_path / "out", paths | small | {"seeds": [0], "eval.far": 0.1}, debug=True)
    assert results.status["status"].to_list() == ["done"]


@pytest.mark.parametrize(
    "option", ["train.rescale=0", "train.epochs=1", "train.epochs=0", "model.name=small"]
)
def test_the_fine_tuning_recipe_takes_ordinary_overrides(option):
    assert load_study(STUDIES / "recipes/finetune.yaml", ["data.source=generated", option]).lines
