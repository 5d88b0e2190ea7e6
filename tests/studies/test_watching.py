"""Validation scores by epoch, and reporting the best epoch."""

import struct

import pytest
from tensorboardX.proto.event_pb2 import Event

from orchestrator import plan_study, run_study
from orchestrator.display import Display
from tests.studying import call, debug_run, write_study

BEST = "seeds: [0]\nbase: {train: {epochs: 6, lr: 2, lr_drops: [], report_epoch: best, best_group: All}}\n"
OWN_MODEL = """
from fairtrain.registry import MODELS
from fairtrain.settings import InputPath

@MODELS.register("own")
class Own(MODELS["small"]):
    class Settings(MODELS["small"].Settings):
        pretrained: InputPath

    def __init__(self, settings):
        super().__init__(settings)
        assert settings.pretrained.read_text()
"""


def curve(results, name, row=None):
    lines = results.curves.filter(name=name, **({"row": row} if row else {}))
    return dict(lines.select("epoch", "value").iter_rows())


def final(results, split, group="All"):
    return results.runs.filter(split=split, metric="tar", group=group)["value"].item()


def events(folder):
    """The steps at which each tag occurs, in the order in which TensorBoard reads them."""
    found = {}
    for file in sorted(folder.rglob("events.*")):
        data = file.read_bytes()
        while data:
            (length,) = struct.unpack("<Q", data[:8])
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            for value in event.summary.value:
                found.setdefault(value.tag, []).append(event.step)
    return found


def test_scores_appear_while_the_study_runs_and_end_at_the_final_ones(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.display.SECONDS_BETWEEN_CURVES", 0)
    folder, live = tmp_path / "out/study/tensorboard", []

    class Looking(Display):
        def epochs_ended(self, *run):
            super().epochs_ended(*run)
            self._curves.flush()
            live.append(events(folder / "1-base/seed-0")["validation/tar/Std"])

    results = run_study(write_study(tmp_path, "seeds: [0]"), tmp_path / "out", debug=True, display=Looking())
    assert live == [[0], [0, 1], [0, 1, 2], [0, 1, 2, 3]]
    assert events(folder)["validation/tar/Std"] == [0, 1, 2, 3]
    average, worst = (curve(results, f"validation/tar/{group}")[3] for group in ("Avg", "Worst"))
    assert (average, worst) == (final(results, "validation", "Avg"), final(results, "validation", "Worst"))
    assert f"validation TAR {100 * average:.1f}, worst {100 * worst:.1f}, std" in capsys.readouterr().out


def test_watching_changes_no_result_and_a_curve_is_never_another_rates(tmp_path):
    spec = write_study(tmp_path, "seeds: [0]")
    watched = run_study(spec, tmp_path / "a", {"train.validate_every": 3}, debug=True)
    unwatched = run_study(spec, tmp_path / "b", {"train.validate_every": 0}, debug=True)
    assert watched.runs.equals(unwatched.runs)
    assert (list(curve(watched, "validation/tar/All")), curve(unwatched, "validation/tar/All")) == (
        [2, 3],
        {},
    )
    assert plan_study(spec, tmp_path / "a").epochs_to_train == 0
    assert curve(run_study(spec, tmp_path / "a", {"eval.far": 0.2}, debug=True), "validation/tar/All") == {}


def test_the_best_epoch_is_the_one_that_is_scored_and_exported(tmp_path):
    spec, out = write_study(tmp_path, BEST), tmp_path / "out"
    results = run_study(spec, out, debug=True)
    scores = curve(results, "validation/tar/All")
    best = max(scores, key=lambda epoch: (scores[epoch], epoch)) + 1
    assert best < 6, "the rate is meant to be too high"
    assert final(results, "validation") == scores[best - 1]
    assert f"best validation tar All. By seed: {best}." in (out / "study/table.md").read_text()

    stopped = write_study(
        tmp_path, f"seeds: [0]\nbase: {{train: {{epochs: {best}, lr: 2, lr_drops: []}}}}", "stopped"
    )
    assert run_study(stopped, out, debug=True).runs.equals(results.runs)
    assert call("export", out / "study", "--format", "weights", "--output", tmp_path / "best.pt") == 0
    again = write_study(tmp_path, "base: {model: {weights: best.pt}, train: {epochs: 0}}", "again")
    assert final(run_study(again, out, debug=True), "test") == final(results, "test")
    for changed in {"eval.far": 0.2}, {"train.best_group": "Worst"}, {"data.test_images": 4}:
        assert plan_study(spec, out, changed).epochs_to_train == 6


def test_the_best_epoch_is_one_in_which_the_method_has_acted(tmp_path):
    variants = (
        "variants: {Base: , Late: {method: {name: pass, episodes: 1, warm_up_batches: 2, reset_batches: 2}}}"
    )
    results = run_study(write_study(tmp_path, BEST + variants), tmp_path / "out", debug=True)
    assert curve(results, "reported_epoch", "Late")[6] == 7 > curve(results, "reported_epoch", "Base")[5] + 1


def test_a_plugin_may_have_a_setting_named_pretrained(tmp_path):
    (tmp_path / "own.py").write_text(OWN_MODEL)
    text = BEST.replace("base: {", "plugins: [own.py]\nbase: {model: {name: own, pretrained: recipe.yaml}, ")
    assert debug_run(write_study(tmp_path, text), tmp_path / "out") == 0
    assert call("export", tmp_path / "out/study", "--format", "weights") == 0


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("train.best_metric=afpr", "recognises nobody"),
        ("train.best_group=Std", "recognises nobody"),
        ("train.best_group=Oak", "which the validation set lacks"),
        ("train.best_metric=children/tar", "name the metric alone"),
        ("train.best_metric=tarr", 'Did you mean "tar"'),
    ],
)
def test_a_choice_that_would_mislead_is_refused(tmp_path, capsys, option, message):
    assert debug_run(write_study(tmp_path, BEST), tmp_path / "out", "--set", option) == 2
    assert message in capsys.readouterr().err
