import pytest

from tests.studying import call, write_study

SEARCH = "base: {method: {name: invreg}}\nsearch: "
MISTAKES = [
    ("varients: {}", ["study.yaml:2", "varients", 'Did you mean "variants"']),
    ("base:\n  train:\n    epoch: 3", ["study.yaml:4", "train.epoch", 'Did you mean "epochs"']),
    ("base: {epochs: 3}", ["train.epochs"]),
    ("base: {method: {name: invrg}}", ["method.name", 'Did you mean "invreg"']),
    ("base: {method: {name: [a]}}", ["not a known method"]),
    ("base: {method: invreg}", ["method: {name: invreg}"]),
    ("base: {method: {name: invreg, penalty: irm}}", ["method.penalty", 'Did you mean "irmv1"']),
    ("base: {train: {epochs: -1}}", ["train.epochs is -1", "greater than or equal to 0"]),
    ("base: {train: {epochs: true}}", ["train.epochs", "number"]),
    ("base: {train: {epochs: {a: 1}}}", ["train.epochs", "integer"]),
    ("base: {train: {lr: .nan}}", ["train.lr", "finite"]),
    ("base: {train: {batch_size: 4096}}", ["4096", "only 96 images"]),
    ("seeds: [0]\nseeds: [1]", ["study.yaml:3", "seeds is written twice", "line 2"]),
    ("base: {train.lr: 0.2, train: {lr: 0.3}}", ["train.lr is written twice"]),
    ("seeds: [0, 0]", ["listed twice"]),
    ("seeds: []", ["seeds"]),
    ("base: {method: {weight: 0.1}}", ["method.weight would have no effect", "baseline"]),
    (
        "variants: {A: {method: {weight: 1}}, B: {method: {name: invreg}}}",
        ["method.weight would have no effect"],
    ),
    (
        "base: {method: {name: invreg, source: random, start: principal}}",
        ["method.start", "source is random"],
    ),
    ("grid: {method.weight: [0.1, 0.2]}", ["method.weight would have no effect"]),
    ("variants: {A: {}, B: {train: {lr: 0.1}}}", ['"A" and "B" have identical settings']),
    ("variants: {A: {}, B: {resources: {cpus: 1}}}", ["identical settings"]),
    ("grid: {train.lr: [1e-5, 0.00001]}", ["listed twice"]),
    ("grid: {train.lr: [0,05, 0,1]}", ["leading zero"]),
    ("grid: {train.lr: 0.1}", ["grid.train.lr", "list"]),
    ("grid: {train.rl: [0.1]}", ["train.rl is not a known key"]),
    ("grid: {train.lr: [1]}\nvariants: {A: {grid: {train.lr: [2]}}}", ["already varied"]),
    ("variants: {A: {gird: {train.lr: [2]}}}", ["gird", 'Did you mean "grid"']),
    ("base: {data: {source: ./nowhere}}", ["data.source", "nowhere does not exist"]),
    ("base: {data: {source: '???'}}", ["data.source must be set"]),
    ("base: {resources: {gpus: 1, accelerator: Z9}}", ["1 Z9", "there are"]),
    ("base: {resources: {cpus: 1000}}", ["1000 CPU", "there are"]),
    ("base: {resources: {workers: 2, gpus: 0.5}}", ["whole GPU"]),
    ("name: ../out", ["names a folder"]),
    ("table: {columns: [tpr]}", ["table.columns", "not a known metric"]),
    ("table: {columns: [rfw/tar]}", ['no set "rfw"']),
    ("figures: [{kind: epsilon, rows: [bas]}]", ['Did you mean "base"']),
    (SEARCH + "{space: {method.weight: {low: 1, high: 0.1}}}", ["low must be below high"]),
    (SEARCH + "{space: {method.weight: {low: -1.0, high: 1}}}", ["method.weight is -1.0"]),
    (SEARCH + "{space: {method.weight: {low: 0.1, hihg: 1}}}", ['Did you mean "high"']),
    (SEARCH + "{space: {method.weight: {low: 0.1}}}", ["high must be set"]),
    (SEARCH + "{space: {method.subsets: {low: 2.0, high: 4.0}}}", ["method.subsets", "whole numbers"]),
    (SEARCH + "{space: {method.weight: [1, 2]}, objective: children/tar}", ["validation identities"]),
    (SEARCH + "{space: {method.weight: [1, 2]}, objective: {group: Avrg}}", ['Did you mean "Avg"']),
    (
        SEARCH + "{space: {method.weight: [1, 2]}, objective: [tar, afpr], pruner: median}",
        ["single objective"],
    ),
    (SEARCH + "{space: {method.weight: {low: 0, high: 1}}}", ["Write 1.0"]),
    (SEARCH + "{space: {method.weight: [1, 2]}, constraints: {at_least: 70}}", ["fraction"]),
    (SEARCH + "{space: {eval.far: [0.1, 0.2]}}", ["eval.far", "how trials are scored"]),
    (SEARCH + "{space: {data.seed: [1, 2]}}", ["data.seed", "how trials are scored"]),
    ("base:\n\ttrain: {}", ["study.yaml:3", "tab"]),
    ("base: {train: [", ["not valid YAML"]),
    ("seeds: !!python/object/apply:os.getpid [1, a]", ["seeds"]),
    ("description: " + "[" * 500 + "]" * 500, ["limit of 32"]),
    ("description: &a [*a]", ["limit"]),
    (
        "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12)),
        ["limit"],
    ),
    ("# " + "x" * 300_000, ["256 KiB"]),
    (
        "grid: {" + ", ".join(f"train.{k}: {list(range(99))}" for k in ("lr", "flip", "epochs")) + "}",
        ["50,000 runs"],
    ),
]


@pytest.mark.parametrize(("text", "expected"), MISTAKES, ids=[text[:50] for text, _ in MISTAKES])
def test_a_mistake_is_named_before_anything_starts(tmp_path, capsys, text, expected):
    assert call("run", write_study(tmp_path, text), "--results", tmp_path / "out", "--debug") == 2
    message = capsys.readouterr().err
    assert "study.yaml" in message
    assert [part for part in expected if part not in message] == [], message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--set", "train.lr=0.5"], "the study varies it"),
        (["--set", "method.name=mixup"], "the study varies it"),
        (["--set", "train.epochs"], "KEY=VALUE"),
        (["--set", "train.epoch=2"], 'Did you mean "epochs"'),
        (["--set", "train.epochs=2", "--set", "train.epochs=3"], "twice"),
        (["--set", "method.weight=1"], "no effect"),
        (["--set", "seeds=a"], "seeds"),
        (["--recipe", "nowhere.yaml"], "nowhere.yaml: cannot be read"),
        (["--gpus", "99"], "this machine has"),
        (["--accept-code"], "no earlier results"),
    ],
)
def test_a_bad_option_is_named(tmp_path, capsys, options, expected):
    text = "grid: {train.lr: [0.1, 0.2]}\nvariants: {A: , B: {method: {name: mixup}}}"
    assert call("plan", write_study(tmp_path, text), "--results", tmp_path / "out", *options) == 2
    assert expected in capsys.readouterr().err


def test_files_that_extend_each_other_are_refused(tmp_path, capsys):
    (tmp_path / "a.yaml").write_text("extends: b.yaml")
    (tmp_path / "b.yaml").write_text("extends: a.yaml")
    assert call("plan", tmp_path / "a.yaml") == 2
    assert "extends this file in turn" in capsys.readouterr().err


def test_a_broken_plugin_shows_its_own_error(tmp_path, capsys):
    (tmp_path / "broken.py").write_text("import os\nimport nothing_like_this\n")
    assert call("plan", write_study(tmp_path, "plugins: [broken.py]")) == 2
    assert "broken.py:2: the plugin failed to load: ModuleNotFoundError" in capsys.readouterr().err


def test_results_that_would_go_into_a_file_are_refused(tmp_path, capsys):
    spec = write_study(tmp_path, "")
    assert call("run", spec, "--results", spec, "--debug") == 2
    assert "not a folder" in capsys.readouterr().err
