"""The shipped studies and recipes, and the published numbers."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from fairtrain.errors import InputError
from orchestrator.report.results import Results
from orchestrator.report.table import build_table
from orchestrator.spec.study import load_study
from tests.report.stores import put_study, read_csv

STUDIES = Path(__file__).parents[2] / "studies"
RECIPES = STUDIES / "recipes"
ITEMS = sorted(
    f"{path.parent.name}/{path.stem}"
    for paper in ("invreg", "mixfair")
    for path in (STUDIES / paper).iterdir()
)
OWN_RECIPES = {
    "invreg/table_a3": ("invreg_children_masked", ["data.sets.children.source", "data.sets.masked.source"]),
    "mixfair/table_4": ("mixfair_skin_tones", []),
}


def settings(*items):
    return {str(row.settings.dump()) for item in items for row in load_study(STUDIES / f"{item}.yaml").lines}


@pytest.mark.parametrize(
    ("file", "metric", "prefix"),
    [
        *((f"invreg_table_a{number}", "tar", "") for number in (2, 4, 5)),
        ("mixfairface_table_1", "accuracy_fine", ""),
        *((f"mixfairface_table_{n}", metric, f"{metric}_") for n in (2, 3, 4) for metric in ("atpr", "afpr")),
    ],
)
def test_published_groups_give_the_published_avg_and_std(store, file, metric, prefix):
    unit = 1e-5 if metric == "afpr" else 1e-2
    published = {
        line.pop("method"): {
            key.removeprefix(prefix): text for key, text in line.items() if key.startswith(prefix)
        }
        for line in read_csv(STUDIES / "published" / f"{file}.csv")
    }
    groups = {
        row: [{key: float(text) * unit for key, text in line.items() if key not in ("avg", "std", "all")}]
        for row, line in published.items()
    }
    put_study(store, groups, {"columns": [metric]}, metric=metric)
    for ours in build_table(Results(store, "s")).frame.to_dicts():
        line = published[ours["row"]]
        last_digit = 10.0 ** -len(line["avg"].partition(".")[2])
        assert ours[f"{metric} Avg"] == pytest.approx(float(line["avg"]), abs=last_digit)
        # Table 1 prints 1.03, but its own rounded entries give 1.015.
        std = 1.015 if file == "mixfairface_table_1" else float(line["std"])
        assert ours[f"{metric} Std"] == pytest.approx(std, abs=0.01)


@pytest.mark.parametrize("item", ITEMS)
def test_a_study_has_the_same_rows_at_every_scale(item, tmp_path):
    path, paper = STUDIES / f"{item}.yaml", item.partition("/")[0]
    recipe, further = OWN_RECIPES.get(item, (paper, []))
    paths = [f"{key}={tmp_path}" for key in ("data.source", "data.test.source", *further)]
    small, full = load_study(path), load_study(path, paths, RECIPES / f"{recipe}.yaml")
    assert [row.name for row in small.lines] == [row.name for row in full.lines]
    for row in full.lines:
        run = row.settings
        expected = ("iresnet50", 21, 512) if paper == "invreg" else ("iresnet34", 40, 512)
        assert (run.model.name, run.train.epochs, run.train.batch_size) == expected
        arcface_margin = 0.4 if paper == "invreg" else 0.5
        assert (run.loss.scale, run.loss.margin) == (64, arcface_margin if "arc" in run.loss.name else 0.35)
        assert run.data.source == tmp_path and getattr(run.method, "partition_batch_size", 2048) == 2048
    assert set(YAML(typ="safe").load(path).get("base", {})).isdisjoint({"data", "eval", "resources"})


@pytest.mark.parametrize("recipe", ["invreg", "mixfair"])
def test_a_full_recipe_never_trains_on_generated_faces(recipe):
    with pytest.raises(InputError, match=r"data\.source must be set"):
        load_study(STUDIES / "invreg/table_a2.yaml", recipe=RECIPES / f"{recipe}.yaml")


def test_the_small_recipe_is_the_default(tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text("base: {method: {name: invreg}}")
    assert (
        load_study(path).lines[0].settings
        == load_study(path, recipe=RECIPES / "small.yaml").lines[0].settings
    )


def test_items_that_show_the_same_runs_share_them():
    table_a3 = settings("invreg/table_a3")
    assert settings("invreg/table_a2", "invreg/table_a6", "invreg/figure_a3", "invreg/figure_a6") <= table_a3
    assert len(settings("invreg/table_a4") - table_a3) == len(settings("invreg/table_a5") - table_a3) == 1
    assert settings("invreg/figure_a4", "invreg/figure_a5") <= settings("invreg/subsets")
    figures = [f"mixfair/figure_{number}" for number in ("2", "4", "5a", "5b")]
    assert settings("mixfair/table_1", *figures) == settings("mixfair/table_2")
