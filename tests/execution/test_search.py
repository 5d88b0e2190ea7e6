import shutil
from collections import Counter

import numpy as np
import pytest

from orchestrator import load_results
from orchestrator.execution.session import Session
from orchestrator.messages import TrialReport
from orchestrator.search.optimiser import Optimiser
from orchestrator.store import Store
from orchestrator.store.records import Objective, SearchRecord
from tests import studying
from tests.studying import call, debug_run, epochs_trained, scores, stored, write_faces, write_study

SEARCH = """
seeds: [0, 1]
variants:
  Base:
  Tuned:
    search:
      trials: 8
      batch: 2
      space: {train.lr: {low: 1e-4, high: 1, log: true}, loss.scale: [16, 32]}
"""


def search(results):
    return studying.record(results).searches[0]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    assert debug_run(write_study(folder, SEARCH), folder / "out") == 0
    return folder / "out"


def test_the_best_trial_becomes_a_row_with_every_seed(finished):
    record, study = search(finished), studying.record(finished)
    best = max((trial for trial in record.trials if trial.values), key=lambda trial: trial.values[0])
    assert [trial.number for trial in record.trials] == list(range(8))
    assert {trial.state for trial in record.trials} == {"complete", "pruned"}
    assert study.rows[1].point == best.point
    assert float(scores(finished)[study.rows[1].name, "0", "validation", "tar", "Avg"]) == best.values[0]
    assert [run.seed for run in study.runs if run.row == study.rows[1].name] == [0, 1]


def test_gc_leaves_each_trial_its_last_state(tmp_path, finished):
    shutil.copytree(finished, out := tmp_path / "out")
    assert call("gc", out, "--delete") == 0
    assert len(stored(out, "checkpoints")) == len(stored(finished, "checkpoints"))
    assert call("gc", out, "--delete", "--forks") == 0
    needed = {run.state for run in studying.record(out).runs} | {
        trial.reached[0] for trial in search(out).trials
    }
    assert {path.stem for path in stored(out, "checkpoints")} == needed


def test_an_override_costs_a_finished_search_nothing(tmp_path, finished, capsys):
    shutil.copytree(finished, out := tmp_path / "out")
    spec = write_study(tmp_path, SEARCH)
    assert debug_run(spec, out, "--set", "train.epochs=2") == 0
    assert call("gc", out, "--delete") == 0
    capsys.readouterr()
    assert debug_run(spec, out) == 0
    assert "/ seed" not in capsys.readouterr().out
    assert search(out) == search(finished)
    assert (out / "study/table.md").read_text() == (finished / "study/table.md").read_text()


def test_another_objective_trains_no_epoch_again(tmp_path, capsys):
    text = "seeds: [0]\nsearch: {trials: 6, batch: 2, sampler: random, objective: GOAL, "
    text += "space: {train.lr: {low: 1e-4, high: 1, log: true}}}"
    lines = []
    for goal in ("tar", "atpr@0.1"):
        assert debug_run(write_study(tmp_path, text.replace("GOAL", goal)), tmp_path / "out") == 0
        lines += [line for line in capsys.readouterr().out.splitlines() if "/ epochs" in line]
    assert len(lines) == len(set(lines))
    assert debug_run(tmp_path / "study.yaml", tmp_path / "fresh") == 0
    assert search(tmp_path / "out") == search(tmp_path / "fresh")


def test_what_a_search_writes_grows_with_its_trials_alone(tmp_path, monkeypatch):
    names, put = [], Store.put
    monkeypatch.setattr(
        Store, "put", lambda self, name, content: names.append(name) or put(self, name, content)
    )
    assert debug_run(write_study(tmp_path, SEARCH), tmp_path / "out") == 0
    kinds = Counter(name.partition("/")[0] for name in names)
    assert (kinds["versions"], kinds["trials"]) == (2, 2 * 8)


@pytest.mark.parametrize("objective", ["ifpr_std", "{metric: tar, group: Std}", "inter", "fpr_ratio", "tar"])
def test_no_search_is_won_by_a_network_that_recognises_nobody(tmp_path, capsys, objective):
    (tmp_path / "broken.py").write_text("""
import torch
from fairtrain.registry import MODELS

@MODELS.register("broken")
class Broken(MODELS["small"]):
    class Settings(MODELS["small"].Settings):
        fault: str = "none"

    def project(self, features):
        embeddings = super().project(features)
        if self.training or self.settings.fault == "none":
            return embeddings
        if self.settings.fault == "noise":
            draws = torch.Generator().manual_seed(int(features.sum()))
            return torch.randn(embeddings.shape, generator=draws)
        return embeddings * 0 + float(self.settings.fault)
""")
    text = (
        "seeds: [0]\nplugins: [broken.py]\nbase: {model: {name: broken}}\nsearch: {trials: 24, pruner: none, "
    )
    text += f"sampler: random, objective: {objective}, space: {{model.fault: ['1', '0', nan, noise, none]}}}}"
    assert debug_run(write_study(tmp_path, text), tmp_path / "out") == 0
    record = search(tmp_path / "out")
    assert {trial.point["model.fault"] for trial in record.trials} == {"1", "0", "nan", "noise", "none"}
    assert record.trials[record.winner].point == {"model.fault": "none"}
    assert {trial.point["model.fault"] for trial in record.trials if trial.values} <= {
        "none",
        "noise" * (objective == "tar"),
    }


def test_a_search_in_which_all_diverge_says_so(tmp_path, capsys):
    text = "seeds: [0]\nplugins: [faulty.py]\nbase: {loss: {name: faulty, always: nan}}\n"
    assert (
        debug_run(
            write_study(tmp_path, text + "search: {trials: 2, space: {train.lr: [1, 2]}}"), tmp_path / "out"
        )
        == 1
    )
    assert (
        "each of its 2 trials was ruled out, because it diverged"
        in (tmp_path / "out/study/table.md").read_text()
    )


def test_a_study_that_would_select_on_its_test_people_is_refused(tmp_path, capsys):
    write_faces(tmp_path / "train")
    write_faces(tmp_path / "test", 1)
    spec = write_study(tmp_path, SEARCH + "base: {data: {source: train, test: test, validation: test}}")
    assert debug_run(spec, tmp_path / "out") == 2
    assert "select on its test people" in capsys.readouterr().err


def test_an_interrupted_and_extended_search_is_the_same_search(tmp_path, finished, monkeypatch, capsys):
    spec, end_trial = write_study(tmp_path, SEARCH.replace("trials: 8", "trials: 5")), Session._end_trial

    def interrupt(self, ended):
        end_trial(self, ended)
        if ended.record.number == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Session, "_end_trial", interrupt)
        assert debug_run(spec, tmp_path / "out") == 130
    assert debug_run(spec, tmp_path / "out") == 0
    assert len(search(tmp_path / "out").trials) == 5
    assert debug_run(write_study(tmp_path, SEARCH), tmp_path / "out") == 0
    assert search(tmp_path / "out") == search(finished)
    started = [line for line in capsys.readouterr().out.splitlines() if "/ trial" in line]
    assert len(started) == len(set(started))


def test_a_changed_space_is_announced_and_the_search_goes_on(tmp_path, finished, capsys):
    shutil.copytree(finished, tmp_path / "out")
    wider = SEARCH.replace("[16, 32]", "[16, 32, 48]").replace("trials: 8", "trials: 10")
    assert debug_run(write_study(tmp_path, wider), tmp_path / "out") == 0
    said = capsys.readouterr().out
    assert said.index("loss.scale was [16, 32] and is now [16, 32, 48]") < said.index("/ trial")
    assert search(tmp_path / "out").trials[:8] == search(finished).trials
    assert len(search(tmp_path / "out").trials) == 10


def test_no_trial_is_judged_before_its_last_partition_acts(tmp_path):
    text = "seeds: [0]\nbase: {method: {name: invreg, source: random}, train: {epochs: 21, batch_size: 48}}\n"
    text += "search: {trials: 3, batch: 1, space: {method.weight: {low: 0.01, high: 1}}}"
    assert debug_run(write_study(tmp_path, text), tmp_path / "out") == 0
    assert {min(trial.curve) for trial in search(tmp_path / "out").trials} == {18}


def test_a_constraint_picks_from_the_front_of_seed_averages(tmp_path, capsys):
    def run(bound):
        extra = (
            "objective: [ifpr_std, tar]\n      seeds: [0, 1]\n      constraints: "
            f"{{metric: tar, at_least: {bound}}}"
        )
        return debug_run(
            write_study(tmp_path, SEARCH.replace("trials: 8", f"trials: 4\n      {extra}")), tmp_path / "out"
        )

    assert run(0) == 0
    record = search(tmp_path / "out")
    points = [(trial.values[0], -trial.values[1]) for trial in record.trials]
    front = [
        i for i, a in enumerate(points) if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in points)
    ]
    assert (record.front, record.winner) == (front, points.index(min(points)))
    name = studying.record(tmp_path / "out").rows[1].name
    by_seed = [float(scores(tmp_path / "out")[name, seed, "validation", "tar", "Avg"]) for seed in "01"]
    assert record.trials[record.winner].values[1] == pytest.approx(np.mean(by_seed))

    highest = max(trial.values[1] for trial in record.trials)
    assert run(highest) == 0
    record = search(tmp_path / "out")
    assert record.trials[record.winner].values[1] == highest
    assert run(1) == 1
    assert "met the constraints" in capsys.readouterr().out


def test_the_test_set_changes_no_decision(tmp_path):
    for name, seed in (("train", 0), ("test_a", 1), ("test_b", 2)):
        write_faces(tmp_path / name, seed)
    for name in ("test_a", "test_b"):
        spec = write_study(tmp_path, SEARCH + f"base: {{data: {{source: train, test: {name}}}}}")
        assert debug_run(spec, tmp_path / f"out_{name}") == 0
    assert search(tmp_path / "out_test_a") == search(tmp_path / "out_test_b")
    assert scores(tmp_path / "out_test_a").keys() == scores(tmp_path / "out_test_b").keys()
    assert scores(tmp_path / "out_test_a") != scores(tmp_path / "out_test_b")


def test_the_order_in_which_trials_end_changes_nothing():
    def trials(order):
        space = {"x": {"low": -2.0, "high": 2.0, "log": False, "integer": False}}
        objective = Objective(metric="tar", group="Avg", direction="maximize")
        empty = {
            "constraints": [],
            "trials": [],
            "front": [],
            "winner": None,
            "importance": {},
            "context": "",
        }
        record = SearchRecord(variant="", space=space, objectives=[objective], budget=24, **empty)
        optimiser, ended = Optimiser(record), {}
        while batch := optimiser.ask():
            for number in order(batch):
                for epoch in (1, 2):
                    report = TrialReport(epoch, [-abs(batch[number]["x"] - 1)], [], epoch == 2)
                    if trial := optimiser.tell(number, report):
                        ended[number] = trial
                        break
        return ended

    forwards = trials(list)
    assert forwards == trials(reversed)
    assert len({trial.point["x"] for trial in forwards.values()}) == 24
    assert max(trial.values[0] for trial in forwards.values() if trial.values) > -0.1


def test_no_other_row_stands_in_for_a_baseline_that_has_no_winner(tmp_path):
    text = """
    seeds: [0, 1]
    variants:
      Base: {search: {trials: 1, space: {train.lr: [0.3]}, constraints: {at_least: 1}}}
      Other: {grid: {train.lr: [0.1, 0.2]}}
    """
    assert debug_run(write_study(tmp_path, text), tmp_path / "out") == 1
    differences = load_results(tmp_path / "out/study").differences
    assert differences["mean"].drop_nulls().is_empty()


def test_gc_spares_an_interrupted_trial(tmp_path, capsys):
    text = (
        "seeds: [0]\nplugins: [faulty.py]\nbase: {loss: {name: faulty}}\nsearch: "
        "{trials: 1, space: {train.lr: [0.3]}}"
    )
    spec = write_study(tmp_path, text)
    (tmp_path / "orders").write_text("raise")
    assert debug_run(spec, tmp_path / "out") == 1
    assert call("gc", tmp_path / "out", "--delete") == 0
    capsys.readouterr()
    assert debug_run(spec, tmp_path / "out") == 0
    assert epochs_trained(capsys) == 3
