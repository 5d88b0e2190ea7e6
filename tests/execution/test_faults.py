"""Faults that need no Ray to happen."""

import errno
import os
import shutil

import pytest
import torch

from fairtrain.training.trainer import Trainer
from orchestrator.store import Store
from tests.studying import ROOT, call, debug_run, finish, scores, start, weights, write_study

STUDY = (
    "seeds: [0]\nplugins: [faulty.py]\nbase: {loss: {name: faulty}, resources: {checkpoint_minutes: 1e-9}}"
)


@pytest.fixture
def clean(tmp_path, capsys):
    spec = write_study(tmp_path, STUDY)
    assert debug_run(spec, tmp_path / "clean") == 0
    capsys.readouterr()
    return spec, weights(tmp_path / "clean")


def test_a_crash_costs_only_the_steps_since_the_last_checkpoint(tmp_path, clean, capsys, monkeypatch):
    spec, expected = clean
    (tmp_path / "orders").write_text("raise")
    assert debug_run(spec, tmp_path / "out") == 1
    assert call("status", tmp_path / "out/study") == 0
    assert "1 of 4 epochs. ZeroDivisionError: a slip in the plugin (faulty.py:" in capsys.readouterr().out
    assert call("gc", tmp_path / "out", "--delete") == 0

    steps, train_step = [], Trainer.train_step
    monkeypatch.setattr(Trainer, "train_step", lambda self, *batch: steps.append(train_step(self, *batch)))
    assert debug_run(spec, tmp_path / "out") == 0
    assert len(steps) == 4 * 12 - (12 + 8)
    assert weights(tmp_path / "out") == expected


def test_a_full_disk_fails_the_run_and_spoils_nothing(tmp_path, clean, capsys, monkeypatch):
    spec, expected = clean
    fsync, large = os.fsync, []

    def fill_up(descriptor):
        large.extend([1] * (os.fstat(descriptor).st_size > 200_000))
        if len(large) > 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert debug_run(spec, tmp_path / "out") == 1
    assert "No space left on device" in capsys.readouterr().err
    assert not list((tmp_path / "out").rglob("*.writing"))
    assert debug_run(spec, tmp_path / "out") == 0
    assert "epochs 2-4" in capsys.readouterr().out
    assert weights(tmp_path / "out") == expected


def test_damaged_files_are_noticed_and_made_again(tmp_path, clean, capsys):
    spec, expected = clean
    store, before = Store(tmp_path / "clean"), scores(tmp_path / "clean")
    run = store.study("study").runs[0]

    def damage(path):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)

    damage(store.checkpoints.path(run.state))
    damage(store.path("scores", run.scores[0].key))
    assert debug_run(spec, store.results) == 0
    assert (weights(store.results), scores(store.results)) == (expected, before)

    damage(store.checkpoints.path(run.state))
    assert call("export", store.results / "study", "--format", "weights") == 2
    assert "was damaged" in capsys.readouterr().err
    assert debug_run(spec, store.results) == 0
    assert (
        call("export", store.results / "study", "--format", "weights", "--output", tmp_path / "net.pt") == 0
    )
    assert (
        call(
            "evaluate",
            "--checkpoint",
            tmp_path / "net.pt",
            "--data",
            ROOT / "tests/data/written/bin/py3_bytes.bin",
        )
        == 0
    )


def test_gc_spares_what_a_study_refers_to(tmp_path, capsys):
    out = tmp_path / "out"
    assert debug_run(write_study(tmp_path, "seeds: [0, 1, 2]"), out) == 0
    assert debug_run(write_study(tmp_path, "seeds: [1]", "other"), out) == 0
    assert debug_run(write_study(tmp_path, "seeds: [0]"), out) == 0
    folder = Store(out).checkpoints.folder
    assert call("gc", out) == 0
    assert "would remove 2 files" in capsys.readouterr().out
    assert len(list(folder.iterdir())) == 6
    assert call("gc", out, "--delete") == 0
    assert len(list(folder.iterdir())) == 4
    assert call("gc", out, "--delete", "--forks") == 0
    assert {path.name for path in folder.iterdir()} == {
        Store(out).study(name).runs[0].state for name in ("study", "other")
    }


def test_weights_that_are_gone_are_trained_again_when_asked_for(tmp_path, clean):
    spec, expected = clean
    shutil.rmtree(Store(tmp_path / "clean").checkpoints.folder)
    assert call("export", tmp_path / "clean/study", "--format", "weights") == 2
    assert debug_run(spec, tmp_path / "clean") == 0
    assert weights(tmp_path / "clean") == expected


def test_work_that_never_reaches_the_store_is_not_repeated_for_ever(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("orchestrator.execution.segment.SegmentRunner.work", lambda self: None)
    assert debug_run(write_study(tmp_path, "seeds: [0]"), tmp_path / "out") == 1
    assert "does not appear in" in capsys.readouterr().out


def test_two_studies_at_once_train_each_epoch_once(tmp_path):
    specs = [
        write_study(tmp_path, f"seeds: {seeds}", name)
        for name, seeds in (("a", [0, 1, 2, 3]), ("b", [0, 1, 2, 4]))
    ]
    processes = [start("run", spec, "--debug", "--results", tmp_path / "out") for spec in specs]
    assert "".join(map(finish, processes)).count("  epoch ") == 5 * 4
    assert weights(tmp_path / "out", "a")["base", 2] == weights(tmp_path / "out", "b")["base", 2]


def test_every_rows_first_seed_comes_first(tmp_path, capsys):
    assert (
        debug_run(write_study(tmp_path, "seeds: [5, 3]\ngrid: {train.lr: [0.1, 0.2]}"), tmp_path / "out") == 0
    )
    lines = [
        line.split(" / ")[2] for line in capsys.readouterr().out.splitlines() if line.startswith("study / ")
    ]
    assert lines == ["seed 5", "seed 5", "seed 3", "seed 3"]


def test_the_stored_sample_opens_whole(tmp_path):
    sample = ROOT / "tests/execution/store_format_1"
    shutil.copytree(sample, tmp_path / "out", ignore=shutil.ignore_patterns("expected*"))
    assert call("report", tmp_path / "out/study") == 0
    assert (tmp_path / "out/study/runs.csv").read_text() == (sample / "expected_runs.csv").read_text()
    assert call("status", tmp_path / "out") == 0
    assert len(Store(tmp_path / "out").study("study").searches[0].trials) == 2
    assert (
        call(
            "export",
            tmp_path / "out/study",
            "--format",
            "weights",
            "--row",
            "Base",
            "--output",
            tmp_path / "net.pt",
        )
        == 0
    )
    exported = torch.load(tmp_path / "net.pt", weights_only=True)
    assert sum(value.double().sum().item() for value in exported.values()) == pytest.approx(
        float((sample / "expected_sum").read_text())
    )


def test_a_store_from_a_later_release_is_refused(tmp_path, capsys):
    (tmp_path / ".store").mkdir()
    (tmp_path / ".store/format.json").write_text('{"version": 99}')
    assert call("status", tmp_path) == 2
    assert "format 99" in capsys.readouterr().err
