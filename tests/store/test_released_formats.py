"""A store in each released format, as that release wrote it."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from orchestrator import load_results, plan_study
from orchestrator.store import format1
from tests.studying import call, debug_run, epochs_trained, record, trials

STUDY = """
seeds: [0]
base:
  data: {identities: 8, images: 2, test_identities: 3, test_images: 2}
  model: {input_size: 8, embedding_size: 4, width: 2}
  train: {epochs: 2, batch_size: 8}
  eval: {far: 0.2, fpr: 0.2}
variants:
  Base:
  Tuned:
    method: {name: invreg, partitions: 1, source: random}
    search: {trials: 2, space: {method.weight: {low: 0.01, high: 1.0}}}
figures: [{kind: partition_makeup}]
"""


@pytest.fixture(params=[1, 2])
def sample(request):
    return Path(__file__).parent / f"format_{request.param}"


@pytest.fixture
def out(tmp_path, sample):
    (tmp_path / "study.yaml").write_text(STUDY)
    return shutil.copytree(sample, tmp_path / "out", ignore=shutil.ignore_patterns("expected*"))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check_whole(out, sample, *version):
    folder = out / (f"study/versions/{version[1]}" if version else "study")
    assert call("report", out / "study", *version) == 0
    assert (folder / "runs.csv").read_text() == (sample / "expected_runs.csv").read_text()
    assert {"curves.pdf", "partition_makeup.pdf"} < {path.name for path in (folder / "figures").iterdir()}
    results = load_results(out / "study", *version[1:])
    assert (len(results.trials), set(results.status["status"])) == (2, {"done"})
    for format in ("onnx", "weights"):
        assert call("export", out / "study", "--format", format, "--row", "Base", *version) == 0
    exported = torch.load(folder / "Base_seed_0.pt", weights_only=True)
    total = sum(value.double().sum().item() for value in exported.values())
    assert total == pytest.approx(float((sample / "expected_sum").read_text()))


def test_it_opens_whole_and_unchanged(out, sample):
    check_whole(out, sample)
    assert call("status", out) == call("versions", out / "study") == call("gc", out, "--delete") == 0
    assert contents(out / ".store") == contents(sample / ".store")


def test_accepting_the_code_reuses_its_runs_and_trials(out, sample, capsys):
    spec, before = out.parent / "study.yaml", record(out)
    assert plan_study(spec, out).epochs_to_train > 0
    assert plan_study(spec, out, accept_code=True).epochs_to_train == 0
    assert debug_run(spec, out, "--accept-code") == 0
    assert epochs_trained(capsys) == 0
    assert [(run.row, run.state) for run in record(out).runs] == [(run.row, run.state) for run in before.runs]
    assert [trial.point for trial in trials(out)] == [trial.point for trial in before.searches[0].trials]
    accepted = json.loads((out / "study/study.json").read_text())["accepted_code"]
    assert {each["component"]: each["trained_with"] for each in accepted}["model small"] == before.code[
        "model small"
    ]

    assert debug_run(spec, out) == debug_run(spec, out, "--set", "seeds=0,1") == 0
    assert epochs_trained(capsys) == 3
    assert call("gc", out, "--delete") == 0
    check_whole(out, sample, "--version", before.version)


def test_running_the_study_anew_keeps_it(out, sample):
    before = record(out)
    assert debug_run(out.parent / "study.yaml", out) == call("gc", out, "--delete") == 0
    assert json.loads((out / ".store/format.json").read_text()) == {"version": 2}
    check_whole(out, sample, "--version", before.version)


@pytest.mark.parametrize(
    "note",
    [
        "/home/ann/my faces has images of 92x112, not the usual aligned 112x112.",
        "/home/ann/f: 2 identity names, such as Bo_Li, occur in more than one group, and are taken for one.",
        "/home/ann/f: left out files that are not images (1), such as Bo_Li/a.txt.",
        '3 of the 9 identities in the set "test" have the name of a training identity, such as Bo_Li, C.',
        '3 of the 9 images in the set "test" are also training images, such as /home/ann/f/Bo_Li/1.jpg.',
        "/home/ann/a.lst lists 9 images, and /home/ann/train.rec has 8.",
        "Race codes in /home/ann/a.lst, with identities: 0 Caucasian (2).",
    ],
)
@pytest.mark.parametrize("sample", [Path(__file__).parent / "format_1"])
def test_format_1_notes_lose_their_paths_and_names(out, note):
    study = record(out)
    study.data[0].notes = [note]
    (cleaned,) = format1.migrate(study).data[0].notes
    assert not {"/", "_"} & set(cleaned) and len(cleaned) > 40 and cleaned.endswith(".")


def test_a_store_from_a_later_release_is_refused(tmp_path, capsys):
    (tmp_path / ".store").mkdir()
    (tmp_path / ".store/format.json").write_text('{"version": 99}')
    assert call("status", tmp_path) == 2
    assert "format 99" in capsys.readouterr().err
