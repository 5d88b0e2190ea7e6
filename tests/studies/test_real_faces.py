from tests.data.layouts import pack_london
from tests.studying import ROOT, debug_run, scores, write_study

SWEEP = ROOT / "studies/lambda_sweep.yaml"
SHORT = ["--set", "seeds=0", "--set", "train.epochs=2", "--set", "method.partitions=1"]


def test_a_set_without_groups_says_so(tmp_path, outside_data):
    assert debug_run(SWEEP, tmp_path, *SHORT, "--set", f"data.source={outside_data}/faces/orl") == 0
    table = (tmp_path / "lambda_sweep/table.md").read_text()
    assert "no groups" in table
    assert "Too few impostor pairs" in table
    assert "generated" not in table
    assert str(outside_data) not in table


def test_a_manifest_grouped_by_gender(tmp_path, outside_data):
    options = [
        f"data.source={outside_data}/faces/london/manifest.csv",
        "data.group=gender",
        "train.batch_size=32",
    ]
    assert debug_run(SWEEP, tmp_path, *SHORT, *(f"--set={each}" for each in options)) == 0
    found = scores(tmp_path, "lambda_sweep")
    assert all(0 < float(found["ArcFace", "0", "test", "tar", group]) <= 1 for group in ("female", "male"))


def test_recordio_for_training_and_rfw_for_testing(tmp_path, outside_data):
    train, rfw = pack_london(outside_data / "faces/london", tmp_path)
    text = (
        f"seeds: [0]\nbase: {{data: {{source: {train}, test: {rfw}}}}}\ntable: {{columns: [accuracy, atpr]}}"
    )
    assert debug_run(write_study(tmp_path, text), tmp_path / "out") == 0
    found = scores(tmp_path / "out")
    assert all(0.5 < float(found["base", "0", "test", metric, "Avg"]) <= 1 for metric in ("accuracy", "atpr"))
