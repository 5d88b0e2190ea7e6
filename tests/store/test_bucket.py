"""The store and the outputs in a bucket."""

import subprocess

import pytest

from orchestrator import load_results
from orchestrator.store import Store
from tests.studying import (
    call,
    debug_run,
    epochs_trained,
    finish,
    only_loopback,
    record,
    scores,
    start,
    wait_until,
    weights,
    write_study,
)


@only_loopback
def test_every_command_works_on_a_bucket_and_an_outage_costs_nothing(tmp_path, bucket, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spec = write_study(
        tmp_path, "seeds: [0, 1]\nplugins: [faulty.py]\nbase: {loss: {name: faulty, always: dawdle}}"
    )
    study, few = f"{bucket.url}/study", ["--set", "seeds=0"]
    process = start("run", spec, "--results", bucket.url, "--debug", *few)
    wait_until(lambda: Store(bucket.url).index.under("states/"), process)
    bucket.stop()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(10)
    bucket.start()
    assert finish(process).count("  epoch ") == 4
    assert debug_run(spec, tmp_path / "disk", "--set", "loss.always=''") == 0
    assert weights(bucket.url)["base", 0] == weights(tmp_path / "disk")["base", 0]

    first = record(bucket.url).version
    capsys.readouterr()
    assert debug_run(spec, bucket.url, *few) == 0
    assert epochs_trained(capsys) == 0
    assert debug_run(spec, bucket.url, "--set", "loss.always=''") == 0
    assert scores(bucket.url) == scores(tmp_path / "disk")
    assert load_results(study).summary.equals(load_results(tmp_path / "disk/study").summary)
    for command in (
        ["status", bucket.url],
        ["status", study + "/"],
        ["versions", study],
        ["report", study, "--version", first],
        ["export", study, "--format", "weights"],
        ["forget", study, "--version", first],
        ["gc", bucket.url, "--delete"],
    ):
        assert call(*command) == 0, command
    assert "Deleted 2 files" in capsys.readouterr().out
    outputs = Store(bucket.url).results.under("study").list()
    assert {
        "report.html",
        "figures/curves.pdf",
        "base_seed_0.pt",
        f"versions/{first}/table.md",
    } < outputs.keys()
    assert not list(tmp_path.glob("s3*"))

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert debug_run(spec, bucket.url) == 1
    assert "Cannot read s3://studies" in capsys.readouterr().err


@pytest.mark.parametrize("place", ["gs://bucket/results", "s3://", "s3:/bucket"])
def test_another_kind_of_address_is_not_taken_for_a_folder(tmp_path, capsys, place):
    assert debug_run(write_study(tmp_path, ""), place) == 2
    assert "s3://bucket/prefix" in capsys.readouterr().err
