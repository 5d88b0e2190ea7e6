"""Nothing that a user has paid for is lost until they say so."""

import shutil
import socket
import time

import pytest

from orchestrator import load_results
from orchestrator.store import Store
from orchestrator.store.activity import announced
from orchestrator.store.records import Activity
from tests.studying import call, debug_run, epochs_trained, record, scores, stored, weights, write_study


def test_another_file_of_the_same_name_costs_the_first_nothing(tmp_path, capsys):
    out = tmp_path / "out"
    first, second = write_study(tmp_path / "a", "seeds: [0, 1]"), write_study(tmp_path / "b", "seeds: [2]")
    assert debug_run(first, out) == 0
    version, table, trained = record(out).version, (out / "study/table.md").read_text(), weights(out)
    assert debug_run(second, out) == 0
    assert f"Version {version} keeps all its results" in capsys.readouterr().out
    assert debug_run(first, out, "--set", "seeds=0") == call("gc", out, "--delete") == 0
    assert (out / f"study/versions/{version}/table.md").read_text() == table

    capsys.readouterr()
    assert call("versions", out / "study") == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 3 and lines[0].startswith("*") and lines[0].endswith("--set seeds=0")
    assert version in lines[2] and "2 done" in lines[2]

    shutil.rmtree(out / "study")
    assert call("report", out / "study", "--version", version) == 0
    assert (out / f"study/versions/{version}/table.md").read_text() == table
    assert set(load_results(out / "study", version).runs["seed"]) == {0, 1}
    assert debug_run(first, out) == 0
    assert (epochs_trained(capsys), record(out).version, weights(out)) == (0, version, trained)


def test_the_folder_never_mixes_versions(tmp_path, monkeypatch):
    spec, out = write_study(tmp_path, "seeds: [0, 1]"), tmp_path / "out"
    assert debug_run(spec, out) == 0
    for format in ("xlsx", "weights"):
        assert call("export", out / "study", "--format", format) == 0
    (out / "study/mine.txt").write_text("mine")
    version, files = record(out).version, {path.name for path in (out / "study").iterdir()}

    def interrupt(self, *batch):
        raise KeyboardInterrupt

    monkeypatch.setattr("fairtrain.training.trainer.Trainer.train_step", interrupt)
    assert debug_run(spec, out, "--set", "train.lr=0.2") == 130
    assert {path.name for path in (out / "study").iterdir()} == {".version", "mine.txt", "versions"}
    assert {path.name for path in (out / "study/versions" / version).iterdir()} == files - {
        ".version",
        "mine.txt",
    }


def test_an_exported_table_follows_its_study(tmp_path):
    spec, out = (
        write_study(tmp_path, "seeds: [0]\nplugins: [faulty.py]\nbase: {loss: {name: faulty}}"),
        tmp_path / "out",
    )
    (tmp_path / "orders").write_text("raise")
    assert debug_run(spec, out) == 1
    assert call("export", out / "study", "--format", "json") == 0
    assert "failed" in (out / "study/table.json").read_text()
    assert debug_run(spec, out) == 0
    assert "failed" not in (out / "study/table.json").read_text()


def test_forgetting_lets_gc_free_what_nothing_else_needs(tmp_path, capsys):
    out = tmp_path / "out"
    assert debug_run(write_study(tmp_path, "seeds: [0, 1, 2]"), out) == 0
    version = record(out).version
    assert debug_run(write_study(tmp_path, "seeds: [1]", "other"), out) == 0
    assert debug_run(write_study(tmp_path, "seeds: [0]"), out) == 0
    before = scores(out)
    assert call("gc", out, "--delete") == 0
    assert len(stored(out, "checkpoints")) == 6

    assert call("forget", out / "study", "--version", "nonesuch") == 2
    assert call("forget", out / "study", "--version", version) == call("gc", out) == 0
    assert "would remove 2 files" in capsys.readouterr().out
    assert call("gc", out, "--delete") == 0
    assert (len(stored(out, "checkpoints")), scores(out)) == (4, before)
    assert call("gc", out, "--delete", "--forks") == 0
    assert {path.stem for path in stored(out, "checkpoints")} == {
        record(out, name).runs[0].state for name in ("study", "other")
    }

    for name in ("study", "other"):
        shutil.rmtree(out / name)
        assert call("forget", out / name) == 0
    assert call("gc", out, "--delete") == 0
    assert stored(out, "checkpoints") == []


def test_a_record_that_was_cut_short_costs_nothing(tmp_path, capsys):
    spec, out = write_study(tmp_path, "seeds: [0]"), tmp_path / "out"
    assert debug_run(spec, out) == 0
    (whole,) = stored(out, "versions/study")
    whole.with_stem("00000009").write_bytes(whole.read_bytes()[:100])
    assert call("report", out / "study") == 0
    whole.write_bytes(b"")
    assert call("gc", out, "--delete") == 2
    assert "damaged" in capsys.readouterr().err
    assert debug_run(spec, out) == 0
    assert (epochs_trained(capsys), len(stored(out, "versions/study"))) == (0, 1)


@pytest.mark.parametrize("silent", [0, 1000])
def test_a_driver_that_was_killed_on_another_host_keeps_nobody_out(tmp_path, monkeypatch, capsys, silent):
    spec, out = write_study(tmp_path, "seeds: [0]"), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "elsewhere")
        killed = announced(Store(out), "study")
        killed.__enter__().update(Activity(time=time.time() - silent))
    assert debug_run(spec, out) == 0
    assert ("on elsewhere too" in capsys.readouterr().out) == (not silent)
    assert call("gc", out) == (0 if silent else 2)


def test_a_study_cannot_run_twice_on_one_machine(tmp_path, capsys):
    with announced(Store(tmp_path / "out"), "study"):
        assert debug_run(write_study(tmp_path, "seeds: [0]"), tmp_path / "out") == 2
    assert "already running" in capsys.readouterr().err
