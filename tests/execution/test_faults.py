"""Faults that need no Ray to happen."""

import errno
import os
import shutil

import pytest
import torch

from fairtrain.training.trainer import Trainer
from orchestrator import load_results
from orchestrator.store import Store
from tests.studying import (
    ROOT,
    call,
    damage,
    debug_run,
    epochs_trained,
    finish,
    record,
    scores,
    start,
    stored,
    weights,
    write_study,
)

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
        if len(large) > 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert debug_run(spec, tmp_path / "out") == 1
    assert "No space left on device" in capsys.readouterr().err
    assert debug_run(spec, tmp_path / "out") == 0
    assert epochs_trained(capsys) == 2
    assert weights(tmp_path / "out") == expected


def test_damaged_files_are_noticed_and_made_again(tmp_path, clean, capsys):
    spec, expected = clean
    out = tmp_path / "clean"
    before, run = scores(out), record(out).runs[0]
    damage(*stored(out, "checkpoints", run.state))
    damage(*stored(out, "scores", run.scores[0].key))
    assert debug_run(spec, out) == 0
    assert (weights(out), scores(out)) == (expected, before)

    damage(*stored(out, "checkpoints", run.state))
    assert call("export", out / "study", "--format", "weights") == 2
    assert "was damaged" in capsys.readouterr().err
    assert debug_run(spec, out) == 0
    assert call("export", out / "study", "--format", "weights", "--output", tmp_path / "net.pt") == 0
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


@pytest.mark.parametrize("kind", ["arrays", "states", "scores"])
@pytest.mark.parametrize("harm", [damage, os.remove])
def test_a_lost_record_is_reported_and_made_again_without_training(tmp_path, capsys, kind, harm):
    spec, out = write_study(tmp_path, "seeds: [0]\nfigures: [{kind: worst_identities}]"), tmp_path / "out"
    assert debug_run(spec, out) == 0
    before, curves = scores(out), load_results(out / "study").curves
    for path in stored(out, kind):
        harm(path)
    capsys.readouterr()
    assert call("status", out) == 0
    assert "1 waiting" in capsys.readouterr().out
    assert call("report", out / "study") == 0
    assert "not finished" in (out / "study/table.md").read_text()
    assert debug_run(spec, out) == 0
    assert epochs_trained(capsys) == 0
    assert scores(out) == before
    assert load_results(out / "study").curves.equals(curves)
    assert {"worst_identities.pdf", "curves.pdf"} < {path.name for path in (out / "study/figures").iterdir()}


def test_a_damaged_epoch_that_rows_share_is_trained_again_once(tmp_path, capsys):
    out = tmp_path / "out"
    assert debug_run(write_study(tmp_path, "seeds: [0]"), out) == 0
    damage(*stored(out, "checkpoints", record(out).runs[0].trail[0]))
    text = "seeds: [0]\nbase: {method: {name: invreg, subsets: 1}}\ngrid: {method.weight: [0.1, 0.2, 0.3]}"
    capsys.readouterr()
    assert debug_run(write_study(tmp_path, text), out) == 0
    assert epochs_trained(capsys) == 1 + 3 * 3


def test_reading_a_checkpoint_that_is_being_written_deletes_nothing(tmp_path, clean):
    (path,) = stored(tmp_path / "clean", "checkpoints", record(tmp_path / "clean").runs[0].state)
    whole, store = path.read_bytes(), Store(tmp_path / "clean")
    with path.open("wb", buffering=0) as file:
        file.write(whole[:1000])
        assert store.get(f"checkpoints/{path.name}") is None
        assert call("export", tmp_path / "clean/study", "--format", "weights") == 2
        file.write(whole[1000:])
    assert path.read_bytes() == whole


def test_weights_that_are_gone_are_trained_again_when_asked_for(tmp_path, clean):
    spec, expected = clean
    shutil.rmtree(tmp_path / "clean/.store/checkpoints")
    assert call("export", tmp_path / "clean/study", "--format", "weights") == 2
    assert debug_run(spec, tmp_path / "clean") == 0
    assert weights(tmp_path / "clean") == expected


def test_two_studies_at_once_both_get_the_right_weights(tmp_path):
    specs = [
        write_study(tmp_path, f"seeds: {seeds}", name)
        for name, seeds in (("a", [0, 1, 2, 3]), ("b", [0, 1, 2, 4]))
    ]
    for process in [start("run", spec, "--debug", "--results", tmp_path / "out") for spec in specs]:
        finish(process)
    assert debug_run(specs[0], tmp_path / "alone") == 0
    assert weights(tmp_path / "out", "a") == weights(tmp_path / "alone", "a")
    assert weights(tmp_path / "out", "a")["base", 2] == weights(tmp_path / "out", "b")["base", 2]


def test_a_gpu_that_torch_has_no_kernels_for_is_named(tmp_path, monkeypatch, capsys):
    def no_kernel(device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "set_device", no_kernel)
    assert debug_run(write_study(tmp_path, "seeds: [0]"), tmp_path / "out") == 1
    said = capsys.readouterr().err
    assert all(part in said for part in ("no kernel image", "CUDA 12.6 build", "--gpus none"))


def test_every_rows_first_seed_comes_first(tmp_path, capsys):
    assert (
        debug_run(write_study(tmp_path, "seeds: [5, 3]\ngrid: {train.lr: [0.1, 0.2]}"), tmp_path / "out") == 0
    )
    lines = [
        line.split(" / ")[2] for line in capsys.readouterr().out.splitlines() if line.startswith("study / ")
    ]
    assert lines == ["seed 5"] * 4 + ["seed 3"] * 4
