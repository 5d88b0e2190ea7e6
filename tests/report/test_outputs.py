import html
import json
import os
import re
import shutil
import struct
import subprocess
import sys

import polars as pl
import pytest

import orchestrator
from fairtrain.errors import InputError
from orchestrator.store import Store
from tests.report.stores import KNOWN, NASTY, outputs, put_study, read_csv, search, write_report


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("results"))
    put_study(store, {"Base": KNOWN["Base"], NASTY: KNOWN["Better"]}, searches=[search()])
    write_report(store)
    return outputs(store)


def test_runs_and_differences_have_exactly_their_columns(folder):
    runs, differences = read_csv(folder / "runs.csv"), read_csv(folder / "differences.csv")
    assert runs[0] == {
        "row": "Base",
        "seed": "0",
        "split": "test",
        "metric": "tar",
        "group": "A",
        "value": "0.6",
    }
    as_csv = pl.read_csv(folder / "runs.csv").with_columns(pl.col("row").str.strip_prefix("'"))
    assert pl.read_parquet(folder / "runs.parquet").equals(as_csv)
    assert list(differences[0]) == [
        "row",
        "metric",
        "group",
        "n",
        "mean",
        "low",
        "high",
        "p",
        "p_holm",
        "identity_low",
        "identity_high",
    ]
    average = next(line for line in differences if line["group"] == "Avg")
    assert (average["row"], average["n"], float(average["mean"])) == (f"'{NASTY}", "3", pytest.approx(0.04))


def test_a_cell_can_be_traced_to_settings_code_data_and_hardware(folder):
    study = json.loads((folder / "study.json").read_bytes())
    run = next(run for run in study["runs"] if (run["row"], run["seed"]) == (NASTY, 2))
    assert (run["state"], run["status"], run["scores"][0]["metrics"]) == ("s-1-2", "done", ["tar"])
    (environment,) = study["environments"]
    assert environment["id"] == run["trained"]["environment"] == run["scores"][0]["environment"]
    assert environment["device"] == "cpu" and "torch" in environment["versions"] and environment["code"]
    assert study["rows"][1]["settings"]["method"]["weight"] == 0.05
    assert study["rows"][1]["data"] == study["data"][0]["fingerprint"]


def test_the_page_stands_alone_and_has_every_figure(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    names = {"differences", "tradeoff", "curves", "search_history", "search_pareto", "search_importance"}
    assert {path.name for path in folder.glob("figures/[!.]*")} == {
        f"{name}.{suffix}" for name in names for suffix in ("pdf", "png")
    }
    assert page.count("data:image/png") == len(names)
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert html.escape(NASTY) in page and NASTY not in page and "Generated faces" in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_reads_a_name_as_text(folder, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update dump-dom" + (" no-sandbox" if os.geteuid() == 0 else "")
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    dom = subprocess.check_output([*command, (folder / "report.html").as_uri()], text=True, timeout=120)
    assert f">{html.escape(NASTY)}</a>" in dom and "<b>&amp;" not in dom


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler")
def test_a_figure_keeps_a_name_and_says_that_faces_are_generated(folder):
    text = subprocess.check_output(["pdftotext", folder / "figures/curves.pdf", "-"], text=True)
    assert NASTY in text and "Generated faces" in text


def test_a_rebuild_repeats_no_event_and_draws_only_what_is_gone(folder):
    from tensorboardX.proto.event_pb2 import Event

    def stamps():
        return {
            path: path.stat().st_mtime_ns for path in [*folder.glob("figures/*"), *folder.rglob("events*")]
        }

    before = stamps()
    write_report(Store(folder.parent))
    assert stamps() == before and len(list(folder.rglob("events*"))) == 6
    (file,) = folder.glob("tensorboard/1-Base/seed-0/*")
    content, losses = file.read_bytes(), []
    while content:
        (length,) = struct.unpack("Q", content[:8])
        event = Event.FromString(content[12 : 12 + length])
        losses += [(event.step, value.simple_value) for value in event.summary.value if value.tag == "loss"]
        content = content[16 + length :]
    assert losses == [(0, 9), (1, 8), (2, 7)]


def test_stale_outputs_go_and_the_users_files_stay(store):
    put_study(store, {"Old": KNOWN["Base"]}, figures=[{"kind": "epsilon"}])
    write_report(store)
    folder = outputs(store)
    own = [folder / "figures/mine.png", folder / "notes.txt", folder / "tensorboard/1-Old/seed-0/mine"]
    assert (folder / "figures/epsilon.pdf").exists()
    for path in own:
        path.write_text("mine")
    put_study(store, {"New": KNOWN["Base"]})
    write_report(store)
    assert not list(folder.glob("figures/epsilon.*")) and all(path.exists() for path in own)
    assert {path.parts[-3] for path in folder.rglob("events*")} == {"1-New"}


@pytest.mark.parametrize("values", [{}, {"A": [None], "B": [None]}])
def test_a_study_with_nothing_finished_still_has_its_outputs(store, values):
    unstarted = search(trials=[], front=[], winner=None, importance={})
    put_study(
        store, values, figures=[{"kind": "hard_pairs"}, {"kind": "sweep", "x": "a.b"}], searches=[unstarted]
    )
    write_report(store)
    page = (outputs(store) / "report.html").read_text(encoding="utf-8")
    assert "No test score is available yet" in page and "sweep is not drawn" in page and "no row yet" in page
    assert (outputs(store) / "runs.csv").read_text() == "row,seed,split,metric,group,value\n"


def test_a_draft_is_light_and_importing_the_package_is_lighter(store):
    put_study(store)
    code = (
        "import sys, orchestrator; assert 'polars' not in sys.modules\n"
        "from orchestrator.report.outputs import write_outputs\n"
        "write_outputs(orchestrator.load_results(sys.argv[1]), draft=True)\n"
        "assert not {'scipy', 'matplotlib', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, outputs(store)], check=True)
    assert {path.stem for path in (outputs(store)).iterdir()} == {"table", "runs", ".version"}


def test_load_results_gives_frames(folder):
    results = orchestrator.load_results(str(folder))
    assert results.runs.equals(pl.read_parquet(folder / "runs.parquet"))
    assert results.summary.filter(row="Base", group="Avg")["mean"].item() == pytest.approx(0.72)
    assert results.curves.filter(row="Base", seed=0, name="loss")["value"].to_list() == [9, 8, 7]
    assert results.trials.filter(winner=True).select("method.weight", "tar Std").row(0) == (0.04, 0.09)
    with pytest.raises(InputError, match='no study "t"'):
        orchestrator.load_results(folder.with_name("t"))
