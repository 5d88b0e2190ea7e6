import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from orchestrator.spec.study import load_study
from tests.studying import ROOT, finish, start, write_study


def rows(folder, text, *options, **more):
    return {row.name: row.settings for row in load_study(write_study(folder, text), options, **more).lines}


def test_later_layers_win(tmp_path):
    text = """
    base: {train: {epochs: 5, lr: 0.2, flip: 0.1, momentum: 0.1}}
    variants:
      A: {train: {lr: 0.3, flip: 0.2}, grid: {train.momentum: [0.5]}}
    """
    train = rows(tmp_path, text, "train.flip=0.3")["A (momentum=0.5)"].train
    assert (train.batch_size, train.epochs, train.lr, train.flip, train.momentum) == (8, 5, 0.3, 0.3, 0.5)


def test_a_shared_key_goes_to_the_rows_it_applies_to(tmp_path):
    text = """
    base: {method: {partitions: 2}}
    grid: {method.weight: [0.1, 0.2]}
    variants: {no: , "0.10": {method: {name: invreg}}}
    """
    found = rows(tmp_path, text)
    assert list(found) == ["no", "0.10 (weight=0.1)", "0.10 (weight=0.2)"]
    assert [getattr(each.method, "partitions", None) for each in found.values()] == [None, 2, 2]


def test_a_grid_over_methods_makes_no_copies(tmp_path):
    found = rows(tmp_path, "grid: {method.name: [baseline, invreg], method.subsets: [2, 3]}")
    assert list(found) == ["method=baseline", "method=invreg, subsets=2", "method=invreg, subsets=3"]


def test_paths_are_relative_to_where_they_were_written(tmp_path, monkeypatch):
    for folder in ("specs/data", "elsewhere/my data #2"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert (
        rows(tmp_path / "specs", r"base: {data: {source: .\data}}")["base"].data.source
        == tmp_path / "specs/data"
    )
    switched = rows(tmp_path / "specs", "base: {data: {identities: 99}}", "data.source=my data #2")
    assert switched["base"].data.source == tmp_path / "elsewhere/my data #2"


def test_a_recipe_replaces_the_root_of_the_chain(tmp_path):
    write_study(tmp_path, "variants: {A: {train: {lr: 0.3}}}\nseeds: [4]", "parent")
    (tmp_path / "child.yaml").write_text("extends: parent.yaml")
    (tmp_path / "other.yaml").write_text("base: {train: {epochs: 7}}")
    study = load_study(tmp_path / "child.yaml", recipe=tmp_path / "other.yaml")
    train = study.lines[0].settings.train
    assert (study.name, study.seeds, train.lr, train.epochs, train.batch_size) == ("child", (4,), 0.3, 7, 128)


@pytest.mark.parametrize("text", ["1e-5", "1E-5", "1.0e-5", "0.00001", "10e-6"])
def test_every_spelling_of_an_exponent_is_a_number(tmp_path, text):
    assert rows(tmp_path, f"base: {{train: {{lr: {text}}}}}")["base"].train.lr == 1e-5
    assert rows(tmp_path, "", f"train.lr={text}")["base"].train.lr == 1e-5
    assert list(rows(tmp_path, f"grid: {{train.lr: [{text}]}}")) == ["lr=1e-05"]
    study = load_study(
        write_study(tmp_path, f"search: {{space: {{train.lr: {{low: {text}, high: 1.0e1}}}}}}")
    )
    bounds = study.searches[0].axes[0].value
    assert (bounds.low, bounds.high) == (1e-5, 10.0)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_spec_as_editors_save_it(tmp_path, encoding, newline):
    path = tmp_path / "étude.yaml"
    text = "---\nvariants:\n\n  基线: &a\n    train: {lr: 0.3}  \n  B:\n    <<: *a\n    loss.name: cosface\n"
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    study = load_study(path)
    assert (study.name, [(row.name, row.settings.train.lr) for row in study.lines]) == (
        "étude",
        [("基线", 0.3), ("B", 0.3)],
    )


@pytest.mark.parametrize("text", ["3", "3,4", "[3, 4]"])
def test_seeds_on_the_command_line(tmp_path, text):
    assert load_study(write_study(tmp_path, ""), [f"seeds={text}"]).seeds == (3, 4)[: 1 + ("4" in text)]


def test_the_generated_pages_are_current():
    assert finish(start("schema", "--markdown")) == (ROOT / "docs/reference.md").read_text(), (
        "run `make docs`"
    )
    assert finish(start("schema")) == (ROOT / "docs/study.schema.json").read_text(), "run `make docs`"


def test_the_schema_accepts_shipped_studies_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/study.schema.json").read_text()))
    for path in (ROOT / "studies").rglob("*.yaml"):
        validator.validate(YAML(typ="safe").load(path))
    assert not validator.is_valid({"base": {"train": {"epoch": 3}}})
