"""Whatever rows, groups and sets are called, they stay text and stay apart."""

import csv
import json

import openpyxl
import polars as pl
import pytest

from fairtrain.scores import group_label
from fairtrain.spreadsheet import as_text
from orchestrator import load_results
from orchestrator.report.export import FORMATS
from orchestrator.report.table import build_table
from orchestrator.store.records import StoredScore
from orchestrator.store.versions import write_study
from tests.report.stores import KNOWN, export_file, outputs, put_study, read_csv, search, write_report

FORMULAS = ["=A1", "+ mixup", "-x", "@a", "\tb", "\rc", " =d"]
GROUPS = [
    *("A", "A n", "A spread", "A n (group)", "A n n", "Avg spread", "Avg n", "Avg"),
    *("All", "All (group)", "All (group) (group)", "each", "n", "Row", "*", "^.*$"),
]


def test_guarding_keeps_names_distinct_and_ordinary_ones_as_they_are():
    names = [*FORMULAS, *(f"'{name}" for name in FORMULAS)]
    assert [as_text(name) for name in names] == [f"'{name}" for name in names]
    assert all(as_text(name) == name for name in ("INV-REG", "'t Hart", "a=b", ""))


def test_no_csv_file_holds_a_formula_and_numbers_stay_numbers(store):
    def seeds(level):
        return [dict.fromkeys(FORMULAS, level - seed / 100) for seed in range(2)]

    values = {name: seeds(0.9 - index / 10) for index, name in enumerate(FORMULAS)}
    study = put_study(store, values, {"columns": ["-set/tar"]})
    for run in study.runs:
        run.scores[0].prefix = "-set/"
    study.data[0].generated = False
    write_study(store, study)
    write_report(store)
    folder = outputs(store)
    for name in ("table.csv", "runs.csv", "differences.csv"):
        with (folder / name).open(newline="", encoding="utf-8") as file:
            cells = {cell for line in csv.reader(file) for cell in line}
        assert {f"'{row}" for row in FORMULAS[1:]} <= cells
        assert all(float(cell) <= 0 for cell in cells if cell.startswith((*"=+-@\t\r", " =")))
    assert float(read_csv(folder / "differences.csv")[0]["mean"]) == pytest.approx(-0.1)
    assert set(pl.read_parquet(folder / "runs.parquet")["group"]) >= set(FORMULAS)


def test_every_group_has_its_own_columns_in_every_format(store):
    values = {group_label(name): (index + 1) / 100 for index, name in enumerate(GROUPS)}
    put_study(store, {"Base": [values, values]})
    files = {format: export_file(store, format) for format in FORMATS}
    as_json = json.loads(files["json"].read_bytes())
    keys = {column["group"]: column["key"] for column in as_json["columns"]}
    assert len(keys) == len(GROUPS) + 3 and (keys["A"], keys["Avg"]) == ("tar A", "tar Avg")
    sheet = list(openpyxl.load_workbook(files["xlsx"])["Table"].values)
    lines = [
        as_json["rows"][0],
        read_csv(files["csv"])[0],
        pl.read_parquet(files["parquet"]).row(0, named=True),
    ]
    for line in (*lines, dict(zip(*sheet[:2], strict=True))):
        assert {group: float(line[keys[group]]) / 100 for group in values} == pytest.approx(values)
        assert (float(line["tar Avg spread"]), int(line["tar A n"])) == (0, 2)
    header = [cell.strip() for cell in files["md"].read_text("utf-8").splitlines()[2].strip("|").split("|")]
    assert len(set(header)) == len(GROUPS) + 5


def test_metrics_with_one_label_get_headings_of_their_own(store):
    scores = [StoredScore(metric=name, group="All", value=0.5) for name in ("accuracy", "accuracy_fine")]
    put_study(store, {"Base": [scores]}, {"columns": ["accuracy", "accuracy_fine"]})
    headings = [column.heading for column in build_table(load_results(outputs(store))).columns]
    assert headings == ["Accuracy (%), accuracy", "Accuracy (%), accuracy_fine"]


@pytest.mark.parametrize(("label", "start"), [(None, "TAR at FAR 1e-3 (%)"), ("Ours", "Ours")])
def test_a_heading_says_if_the_set_cannot_resolve_its_rate(store, label, start):
    note = "Too few impostor pairs (60) for a rate of 0.001: the threshold is the highest impostor score."
    score = StoredScore(metric="tar", group="All", value=0.5, note=note)
    put_study(store, {"Base": [[score]]}, {"columns": [{"metric": "tar", "label": label}]})
    table = build_table(load_results(outputs(store)))
    assert table.columns[0].heading == f"{start}, too few pairs" and note in table.ours.notes[-1]


def test_a_published_method_that_is_listed_twice_keeps_both_lines(store):
    rows = [{"method": "ArcFace", "avg": value} for value in ("1", "2")]
    put_study(store, table={"published": {"source": "A paper", "rows": rows}})
    published = json.loads(export_file(store, "json").read_bytes())["published"]
    assert published["rows"] == {"ArcFace": ["1"], "ArcFace (2)": ["2"]}


def test_rows_with_one_file_name_get_their_own_tensorboard_folders(store):
    put_study(store, dict.fromkeys(["a/b", "a b", "..", "?"], KNOWN["Base"][:1]))
    write_report(store)
    assert len(list((outputs(store) / "tensorboard").glob("*/seed-0/*"))) == 4


@pytest.mark.parametrize(
    "choices", [[[1, 2], [3]], [[1, 2], 3], [{"name": "a"}, "b"], [True, 2, None], [1, "1"]]
)
def test_searched_values_of_any_kind_stay_distinct_in_the_trials_frame(store, choices):
    record = search()
    for trial in record.trials:
        trial.point["method.kind"] = choices[trial.number % len(choices)]
    put_study(store, searches=[record])
    assert load_results(outputs(store)).trials["method.kind"].n_unique() == len(choices)
