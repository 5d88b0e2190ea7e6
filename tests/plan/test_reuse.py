import json
from types import SimpleNamespace

import pytest

from orchestrator import load_results, plan_study
from orchestrator.plan import code
from orchestrator.plan.capacity import Capacity, Machine, Scaling
from orchestrator.spec.plugins import Plugins
from tests.studying import ROOT, call, debug_run, record, scores, stored, weights, write_faces, write_study

PARTITIONS = """
seeds: [0]
variants:
  Base:
  INV: {method: {name: invreg}, grid: {method.partitions: [1, 2, 3]}}
"""


@pytest.fixture
def plan(tmp_path, capsys):
    def planned(spec, *options):
        capsys.readouterr()
        assert call("plan", spec, "--results", tmp_path / "out", "--json", *options) == 0
        return json.loads(capsys.readouterr().out)

    return planned


def test_runs_share_epochs_until_they_differ(tmp_path, plan):
    summary = plan(write_study(tmp_path, PARTITIONS), "--set", "train.epochs=21")
    assert (summary["runs"], summary["epochs_requested"], summary["epochs_to_train"]) == (4, 84, 55)
    assert not (tmp_path / "out").exists()


def test_table_a7_shares_its_epochs(plan):
    options = ["--set", "train.epochs=21", "--set", "seeds=0"]
    summary = plan(ROOT / "studies/invreg/table_a7.yaml", *options)
    assert (summary["epochs_requested"], summary["epochs_to_train"]) == (115, 66)


def test_shared_epochs_give_the_weights_of_separate_runs(tmp_path, plan, capsys):
    spec = write_study(tmp_path, PARTITIONS)
    planned = plan(spec)["epochs_to_train"]
    assert debug_run(spec, tmp_path / "out") == 0
    assert capsys.readouterr().out.count("  epoch ") == planned < 16
    together = weights(tmp_path / "out")
    assert len({tuple(each) for each in together.values()}) == 4
    for count in (1, 2, 3):
        alone = write_study(tmp_path, f"seeds: [0]\nbase: {{method: {{name: invreg, partitions: {count}}}}}")
        assert debug_run(alone, tmp_path / f"alone{count}") == 0
        assert weights(tmp_path / f"alone{count}")["base", 0] == together[f"INV (partitions={count})", 0]


def test_only_what_is_new_is_trained(tmp_path, plan, capsys):
    out = tmp_path / "out"
    spec = write_study(tmp_path, "seeds: [0]\nvariants: {Base: }")
    assert debug_run(spec, out) == 0
    before = scores(out)

    def to_train(text, name="study"):
        return plan(write_study(tmp_path, text, name))["epochs_to_train"]

    assert to_train("seeds: [0]\nvariants: {Renamed: }  # and a comment", "other") == 0
    assert to_train("seeds: [0, 1]") == 4
    assert to_train("seeds: [0]\nbase: {train: {extra_epochs: 2}}") == 2
    assert to_train("seeds: [0]\nbase: {train: {epochs: 5}}") == 5
    assert to_train("seeds: [0]\nbase: {method: {name: invreg}}") == 3
    assert to_train("seeds: [0]\nbase: {method: {name: invreg, weight: 0}}") == 0
    assert to_train("seeds: [0]\nbase: {resources: {workers: 2}}") == 4
    assert "content of the train set" in str(plan(spec, "--set", "data.seed=1")["notes"])

    more = "seeds: [0]\nvariants: {Base: }\nbase: {eval: {metrics: [afpr@0.1, 'tar:untrained']}}"
    assert to_train(more) == 0
    assert debug_run(spec, out) == 0
    assert "  epoch " not in capsys.readouterr().out
    assert scores(out).items() > before.items()
    assert {"afpr@0.1", "tar:untrained"} < {key[3] for key in scores(out)}


def test_editing_a_loss_is_noticed_and_can_be_accepted(tmp_path, plan):
    spec = write_study(
        tmp_path, "seeds: [0]\nplugins: [faulty.py]\nvariants: {Ours: , Mine: {loss: {name: faulty}}}"
    )
    assert debug_run(spec, tmp_path / "out") == 0
    before = scores(tmp_path / "out")
    plugin, runs = tmp_path / "faulty.py", record(tmp_path / "out").runs
    plugin.write_text(
        '"""A docstring."""\n# A comment.\n' + plugin.read_text().replace("steps = 0", "steps  =  (0)")
    )
    assert plan(spec)["epochs_to_train"] == 0

    plugin.write_text(plugin.read_text().replace("600", "601"))
    summary = plan(spec)
    assert [row["epochs_to_train"] for row in summary["rows"]] == [0, 4]
    assert "code of loss faulty has changed" in str(summary["notes"])
    assert call("report", tmp_path / "out/study") == 0
    assert plan(spec, "--accept-code")["epochs_to_train"] == 0
    assert plan(spec)["epochs_to_train"] == 4
    (tmp_path / "orders").write_text("raise")  # as when the user reads the advice, and stops the run
    assert debug_run(spec, tmp_path / "out") == 1
    assert debug_run(spec, tmp_path / "out", "--accept-code") == 0
    assert [run.state for run in record(tmp_path / "out").runs] == [run.state for run in runs]
    assert plan(spec)["epochs_to_train"] == 0
    assert scores(tmp_path / "out") == before


@pytest.mark.parametrize(
    ("module", "affected"),
    [
        ("losses.cifp", {"loss cifp_arcface"}),
        ("methods.invreg.objective", {"method invreg"}),
        ("models.iresnet", {"model iresnet50"}),
        ("data.recordio", set()),
        ("data.images", {code.LOOP, "method invreg", "protocol tar"}),
        ("training.optimiser", {code.LOOP}),
    ],
)
def test_an_edit_changes_the_fingerprints_of_its_users_alone(monkeypatch, module, affected):
    parts = [
        code.LOOP,
        "loss arcface",
        "loss cifp_arcface",
        "method invreg",
        "model small",
        "model iresnet50",
        "protocol tar",
    ]
    before = code.Code(Plugins())
    before = {part: before[part].hash for part in parts}
    name = f"fairtrain.{module}"
    monkeypatch.setitem(code.SOURCES, name, code.SOURCES[name] + b"\nedited = 1")
    assert {part for part in parts if code.Code(Plugins())[part].hash != before[part]} == affected


def test_resources_fill_in_and_are_counted():
    cluster = Capacity((Machine(4, 0), Machine(32, 2, frozenset({"A100"})), Machine(8, 2)))
    assert cluster.resolve(Scaling()) == Scaling(1, 4, 1)
    assert cluster.resolve(Scaling(gpus=0.25)) == Scaling(1, 1, 0.25)
    assert cluster.room(Scaling(1, 1, 0.25)) == 16
    assert cluster.room(Scaling(1, 1, 0.6)) == 4
    assert cluster.room(Scaling(3, 1, 1)) == 1
    assert cluster.room(Scaling(1, 1, 1, "A100")) == 2
    assert "5 workers" in cluster.shortfall(Scaling(5, 1, 1))


def test_a_plan_does_not_depend_on_the_machine_that_asks(tmp_path, monkeypatch, capsys):
    spec, out = (
        write_study(tmp_path, "seeds: [0]\nbase: {train: {precision: mixed}, resources: {gpus: 1}}"),
        tmp_path / "out",
    )
    assert debug_run(spec, out) == 2
    assert "--gpus none" in capsys.readouterr().err
    assert debug_run(spec, out, "--gpus", "none") == 0
    assert json.loads((out / "study/study.json").read_text())["environments"][0]["precision"] == "float32"
    here = plan_study(spec, out)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 8)
    assert plan_study(spec, out) == here
    assert (here.runs_done, here.epochs_to_train) == (1, 0)
    assert plan_study(spec, out, {"resources.workers": 4}).epochs_to_train == 4


def test_a_probe_measures_the_steady_rate_of_a_loader_that_reads_ahead(tmp_path, monkeypatch):
    """On a made-up clock, four threads deliver four batches every 0.2 s, and five are there at the start."""
    clock = [0.0]

    def epoch(self):
        for step in range(100):
            clock[0] += 0.2 if step >= 5 and step % 4 == 1 else 0
            yield

    monkeypatch.setattr("fairtrain.data.loading.default_threads", lambda device: 4)
    monkeypatch.setattr("fairtrain.training.trainer.Trainer.train_epoch", epoch)
    monkeypatch.setattr("orchestrator.plan.probe.time", SimpleNamespace(perf_counter=lambda: clock[0]))
    cost = plan_study(write_study(tmp_path, "seeds: [0]"), tmp_path / "out", probe=True).cost
    assert cost.device_hours * 3600 == pytest.approx(4 * 12 * 0.05)


def test_a_probe_prices_the_missing_work(tmp_path, plan):
    spec = write_study(tmp_path, "seeds: [0]")
    cost = plan(spec, "--probe")["cost"]
    assert debug_run(spec, tmp_path / "out") == 0
    size = sum(path.stat().st_size for path in stored(tmp_path / "out", "checkpoints"))
    assert cost["disk_bytes"] == pytest.approx(size, rel=0.1)
    assert cost["device_hours"] > 0
    assert plan(spec, "--probe")["cost"]["device_hours"] == 0


def test_moving_or_relabelling_data_trains_nothing_and_editing_it_does(tmp_path, plan):
    def study(folder, label):
        lines = "".join(f"faces{number},{label}\n" for number in range(30))
        (tmp_path / "labels.csv").write_text(f"identity,age\n{lines}")
        base = f"data: {{source: {folder}, attributes: labels.csv}}, method: {{name: invreg, source: random}}"
        return write_study(tmp_path, f"seeds: [0]\nbase: {{{base}}}\nfigures: [{{kind: partition_makeup}}]")

    write_faces(tmp_path / "faces")
    assert debug_run(study("faces", "young"), tmp_path / "out") == 0
    (tmp_path / "faces").rename(tmp_path / "moved")
    spec = study("moved", "old")
    assert plan(spec)["epochs_to_train"] == 0
    assert debug_run(spec, tmp_path / "out") == 0
    results = load_results(tmp_path / "out/study")
    link = next(link for link in results.study.runs[0].scores if link.protocol == "partition_makeup")
    assert json.loads(results.arrays(link.key)["makeups"][0]) == {"age": {"old": [9, 9]}}

    for person in (tmp_path / "moved").iterdir():
        first, second = sorted(person.iterdir())[:2]
        first.write_bytes(second.read_bytes())
    assert plan(spec)["epochs_to_train"] == 4


def test_a_plugins_file_counts_by_its_content(tmp_path, plan):
    (tmp_path / "weighted.py").write_text("""
from fairtrain.methods import METHODS, Method
from fairtrain.settings import InputPath

@METHODS.register("weighted")
class Weighted(Method):
    class Settings(Method.Settings):
        file: InputPath

    def objective(self, step):
        return step.classify().values.mean() * float(self.settings.file.read_text())
""")
    for name, text in (("a.txt", "1"), ("b.txt", "2")):
        (tmp_path / name).write_text(text)
    start = "seeds: [0]\nplugins: [weighted.py]\nbase: {method: {name: weighted, file: a.txt}}\n"
    spec = write_study(tmp_path, start + "search: {trials: 2, space: {method.file: [a.txt, b.txt]}}")
    assert debug_run(spec, tmp_path / "out") == 0
    assert plan(spec)["epochs_to_train"] == 0
    assert debug_run(write_study(tmp_path, start), tmp_path / "out") == 0
    (tmp_path / "a.txt").write_text("3")
    assert plan(spec)["epochs_to_train"] == 4
