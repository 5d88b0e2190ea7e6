"""Error rates, deployed thresholds and remedies in whole studies, from the spec to the report."""

import html

import numpy as np
import pytest

import orchestrator
from benchmarks.coverage import UNEQUAL, draw
from fairtrain.evaluation import error_rates, fit
from fairtrain.evaluation.settings import EvalSettings
from orchestrator.spec.search import Objective
from tests.report.stores import NASTY, read_csv
from tests.studying import debug_run, record, scores, trials, write_study

NAMES = ["a", "b", NASTY, "d"]
AUDIT = """
base:
  data: {test: test.csv, validation: validation.csv, sets: {other: {source: other.csv}}}
  eval: {fpr: 0.01}
  model: {embeddings: {test: test0.npy, validation: validation0.npy, other: other0.npy}}
variants:
  First:
  Copy: {eval: {threshold: test}}
  Worse: {model: {embeddings: {test: test1.npy, validation: validation1.npy, other: other1.npy}}}
  Given: {eval: {threshold: 0.6}}
  Deployed: {eval: {threshold: validation}}
  Each group: {eval: {remedy: group_thresholds}}
  FairCal: {eval: {remedy: faircal, clusters: 8}}
seeds: [0, 1]
"""


def write_set(folder, name, seed, identities=60):
    rows = draw(np.random.default_rng(seed), identities, UNEQUAL)
    for index, people in enumerate(rows):
        np.save(folder / f"{name}{index}.npy", people.unit)
    lines = (
        f"{name}-person-{label},{NAMES[group]}\n"
        for label, group in zip(people.labels, people.image_group, strict=True)
    )
    (folder / f"{name}.csv").write_text("identity,group\n" + "".join(lines))
    return rows[0]


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    people = {
        name: write_set(folder, name, seed) for seed, name in enumerate(["test", "validation", "other"])
    }
    (folder / "study.yaml").write_text(AUDIT)
    assert debug_run(folder / "study.yaml", folder / "out") == 0
    return folder / "out", people


def test_a_deployed_threshold_reports_the_rate_that_it_really_gives(audit):
    out, people = audit
    found, threshold = scores(out), fit(people["validation"], 0.01).threshold
    for row, given in (("Deployed", threshold), ("Given", 0.6)):
        for prefix, name in (("", "test"), ("other/", "other")):
            want = error_rates(people[name], 0.01, threshold=given).score("fmr").value
            assert (
                float(found[row, "0", "test", f"{prefix}fmr", "All"]) == pytest.approx(want, rel=1e-3) != 0.01
            )
        assert float(found[row, "0", "test", "threshold", "All"]) == pytest.approx(given)


def test_identities_decide_between_finished_models(audit):
    lines = read_csv(audit[0] / "study/differences.csv")
    ends = {
        (line["row"], line["metric"], line["group"]): (
            float(line["identity_low"]),
            float(line["identity_high"]),
        )
        for line in lines
        if line["identity_low"]
    }
    assert {value for key, value in ends.items() if key[0] == "Copy"} == {(0, 0)}
    assert all(ends["Worse", metric, "All"][0] > 0 for metric in ("fnmr", "eer", "other/fnmr"))
    assert ends["Worse", "tar", "Avg"][1] < 0 and ends["Each group", "garbe", "All"][1] < 0
    assert {(line["n"], line["p"]) for line in lines if line["mean"]} == {("1", "")}
    table = {
        line.split("|")[1].strip(): line
        for line in (audit[0] / "study/table.md").read_text().splitlines()
        if "|" in line
    }
    assert "*" in table["Worse"] and "*" not in table["Copy"] and "±" not in table["First"]


def test_the_report_says_who_is_falsely_matched_and_names_nobody(audit):
    folder = audit[0] / "study"
    page = (folder / "report.html").read_text()
    opening = html.unescape(page.split('class="finding">')[1])
    assert 'most common within the group "d"' in opening and "That gap is more than chance" in opening
    assert page.index("FMR at") < page.index("FNMR at") < page.index("FPR ratio")
    assert 'On the set "other"' in html.unescape(page) and NASTY not in page and html.escape(NASTY) in page
    for kind in ("det", "score_distributions", "threshold_rates", "fmr_matrix"):
        assert (folder / f"figures/{kind}.pdf").exists() and (folder / f"figures/{kind}_2.pdf").exists()
    assert not any(b"-person-" in path.read_bytes() for path in audit[0].rglob("*") if path.is_file())


def test_each_two_groups_have_a_difference_with_an_interval(audit):
    results = orchestrator.load_results(audit[0] / "study")
    gaps = results.group_differences.filter(row="First", metric="fmr")
    assert len(gaps) == 6 and len(read_csv(audit[0] / "study/group_differences.csv")) == 7 * 2 * 2 * 6
    ((mean, low, high),) = (
        gaps.filter(group="a", other="d").select("mean", "identity_low", "identity_high").rows()
    )
    rates = dict(results.runs.filter(row="First", metric="fmr", split="test").select("group", "value").rows())
    assert low < mean == pytest.approx(rates["a"] - rates["d"]) and mean < high < 0


def test_rows_share_the_scores_that_their_settings_do_not_change(audit):
    keys = {
        (run.row, link.protocol): link.key
        for run in record(audit[0]).runs
        for link in run.scores
        if link.split == "test" and not link.prefix
    }
    assert keys["FairCal", "tar"] == keys["First", "tar"] and keys["Copy", "rates"] == keys["First", "rates"]
    assert len({key for (_, protocol), key in keys.items() if protocol == "rates"}) == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("{threshold: validation}", "eval.threshold is fitted on validation people, and there are none"),
        ("{remedy: faircal}", "eval.remedy is fitted on validation people, and there are none"),
        ("{remedy: faircal, threshold: 0.3}", "must be validation or test"),
        ("{threshold: 30}", "eval.threshold"),
        ("{threshold: valid}", "or test or validation"),
        ("{threshold: true}", "eval.threshold"),
        ("{clusters: 5}", "eval.remedy is not faircal"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(tmp_path, capsys, settings, message):
    write_set(tmp_path, "test", 0, 4)
    spec = tmp_path / "study.yaml"
    spec.write_text(f"base: {{data: {{test: test.csv}}, model: {{embeddings: test0.npy}}, eval: {settings}}}")
    assert debug_run(spec, tmp_path / "out") == 2
    assert message in " ".join("".join(capsys.readouterr()).split())


def test_a_finished_model_cannot_be_searched(tmp_path, capsys):
    spec = write_study(tmp_path, "base: {train: {epochs: 0}}\nsearch: {space: {model.width: [4, 8]}}")
    assert debug_run(spec, tmp_path / "out") == 2 and "nothing to search" in "".join(capsys.readouterr())


def test_a_trained_study_keeps_its_table_and_gains_the_error_rates(tmp_path):
    spec = write_study(tmp_path, "base: {train: {epochs: 1}}")
    assert debug_run(spec, tmp_path / "out") == 0
    table, page = ((tmp_path / "out/study" / name).read_text() for name in ("table.md", "report.html"))
    assert "TAR at FAR" in table and "FMR" not in table
    assert "Training loss and validation scores" in page
    assert page.index("FMR (") < page.index("FNMR (") < page.index("FPR ratio")


def test_a_search_on_fairness_fits_its_remedy_on_other_people_than_it_scores(tmp_path):
    text = """
        base: {train: {epochs: 1}, data: {test_identities: 12}, eval: {remedy: group_thresholds}}
        table: {columns: [fmr_gini]}
        search:
          trials: 2
          objective: fdr
          constraints:
            - {metric: fnmr, group: Worst, at_most: 1}
            - {metric: false_matches, group: Elm, at_least: 0}
          space: {loss.margin: [0.1, 0.3]}
    """
    assert debug_run(write_study(tmp_path, text), tmp_path / "out") == 0
    search = record(tmp_path / "out").searches[0]
    assert search.objectives[0].direction == "maximize"
    assert (
        trials(tmp_path / "out")[search.winner].values[0] == max(each.values[0] for each in search.trials) < 1
    )
    found = scores(tmp_path / "out")
    on_validation = {
        float(value) for key, value in found.items() if key[2:4] == ("validation", "false_matches")
    }
    assert len(on_validation) > 2  # fitted and scored on the same people, all groups would have the same


BLIND = """
from fairtrain.registry import MODELS


@MODELS.register("blind")
class Blind(MODELS["small"]):
    class Settings(MODELS["small"].Settings):
        blind: bool = False

    def __init__(self, settings):
        super().__init__(settings)
        self.blind = settings.blind

    def forward(self, images):
        embeddings = super().forward(images)
        return (1e4 * embeddings).sin() if self.blind else embeddings
"""


@pytest.mark.parametrize(
    ("objective", "threshold", "rewards"),
    [
        ("eer", 0.3, True),
        ("tar", 0.3, True),
        ("fnmr", "validation", True),
        ("atpr@0.1", 0.3, True),
        ("atpr", 0.3, False),
        ("fnmr", 0, False),
        ("fdr", None, False),
        ({"metric": "eer", "group": "Std"}, None, False),
        ({"metric": "eer", "direction": "maximize"}, None, False),
    ],
)
def test_which_objectives_a_useless_network_cannot_win(objective, threshold, rewards):
    assert (
        Objective.model_validate(objective).rewards_recognition_with(EvalSettings(threshold=threshold))
        == rewards
    )


@pytest.mark.parametrize(("objective", "threshold"), [("fdr", "test"), ("fmr", "test"), ("atpr", -0.5)])
def test_a_network_that_recognises_nobody_does_not_win(tmp_path, objective, threshold):
    text = f"""
        plugins: [blind.py]
        base: {{model: {{name: blind}}, train: {{epochs: 1}}, eval: {{threshold: {threshold}}}}}
        table: {{columns: [tar]}}
        search: {{trials: 3, sampler_seed: 1, objective: {objective}, space: {{model.blind: [true, false]}}}}
    """
    spec = write_study(tmp_path, text)
    (tmp_path / "blind.py").write_text(BLIND)
    assert debug_run(spec, tmp_path / "out") == 0
    states = {(trial.point["model.blind"], trial.state) for trial in trials(tmp_path / "out")}
    assert states == {(False, "complete"), (True, "failed")}
