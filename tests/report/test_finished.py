"""Finished models beside trained rows, and what the report says when it cannot be sure."""

import io
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import stats

from benchmarks.coverage import EQUAL, UNEQUAL, draw
from benchmarks.report import PROVENANCE, planned_study
from fairtrain.evaluation import People, error_rates
from fairtrain.intervals import difference, mean_of, unpack
from orchestrator.layout import Figure, Table
from orchestrator.report.audit.sentence import who_is_wronged
from orchestrator.report.figures import errors
from orchestrator.report.results import Results
from orchestrator.report.table import build_table
from orchestrator.store.records import ScoreRecord, StateRecord, StoredScore
from orchestrator.store.versions import write_study
from tests.report.stores import outputs, printed, write_report

MODEL = {"input_size": 112, "channels": "bgr", "pixel_range": [0, 255]}


def put_rates(store, rows):
    """`rows` has a result for each seed of a trained row, or a single one for a finished model."""
    study = planned_study(
        "s", list(rows), range(3), table=Table(columns=["fnmr", "garbe"]).model_dump(mode="json")
    )
    study.runs = [run for run in study.runs if run.seed == 0 or isinstance(rows[run.row], list)]
    for run in study.runs:
        run.seeded, link = isinstance(rows[run.row], list), run.scores[0]
        result, content = rows[run.row][run.seed] if run.seeded else rows[run.row], io.BytesIO()
        link.protocol = "rates"
        np.savez(content, **result.arrays)
        store.put(f"arrays/{link.key}", content.getvalue())
        scores = [StoredScore(**vars(score)) for score in result.scores]
        store.write(f"scores/{link.key}", ScoreRecord(scores=scores, provenance=PROVENANCE))
        store.write(f"states/{run.state}", StateRecord(history=[], provenance=PROVENANCE))
    for row in study.rows:
        row.settings = row.settings if isinstance(rows[row.name], list) else {"model": MODEL}
    write_study(store, study)
    return Results(store, "s")


@pytest.fixture(scope="module")
def measured():
    """One model, and three noisier ones on the same people."""
    random = np.random.default_rng(0)
    people, _ = draw(random, 30, UNEQUAL)
    noisier = [people.unit + 0.08 * random.normal(size=people.unit.shape) for _ in range(3)]
    return [
        error_rates(People.of(unit, people.labels, people.image_group), 0.01, True)
        for unit in (people.unit, *noisier)
    ]


@pytest.mark.parametrize("sign", [1, -1], ids=["finished first", "trained first"])
def test_a_finished_model_is_a_constant_for_every_seed(store, measured, sign):
    released, *seeds = measured
    results = put_rates(store, dict([("Released", released), ("Trained", seeds)][::sign]))
    (found,) = results.differences.filter(metric="fnmr", group="All").to_dicts()
    gaps = [sign * (each.score("fnmr").value - released.score("fnmr").value) for each in seeds]
    assert (found["n"], found["mean"], found["p"]) == pytest.approx(
        (3, np.mean(gaps), stats.ttest_1samp(gaps, 0).pvalue)
    )
    first, *others = (unpack(each.arrays)["fnmr", "All"] for each in measured)
    want = difference(*[mean_of(others), first][::sign])
    assert (found["identity_low"], found["identity_high"]) == pytest.approx(want) and found["resolved"]
    text = " ".join(printed(store, 200).split())
    assert "Input of Released: 112 × 112 pixels, BGR, from 0 to 255." in text and "seed-paired t test" in text


def test_trained_rows_are_resampled_seed_by_seed(store, measured):
    results = put_rates(store, {"A": measured[1:], "B": measured[1:]})
    known = results.differences.drop_nulls("identity_low")
    assert len(known) > 20 and known.select(pl.col("identity_low", "identity_high").abs().max()).row(0) == (
        0,
        0,
    )


def test_two_finished_models_have_no_seeds(store, measured):
    table = build_table(put_rates(store, {"A": measured[0], "B": measured[1]})).ours
    assert "n" not in [heading.label for heading in table.headings]
    assert "*" in {cell.mark for cell in table.lines[1][1]} and not any(
        cell.spread for cell in table.lines[1][1]
    )
    assert not any("t test" in note or "over n seeds" in note for note in table.notes)


@pytest.mark.parametrize(
    ("population", "identities", "words"),
    [
        (UNEQUAL, 40, "is more than chance"),
        (EQUAL, 40, "could be chance"),
        (UNEQUAL, 10, "cannot say whether"),
    ],
)
def test_the_opening_claims_a_gap_only_where_there_is_evidence(store, population, identities, words):
    result = error_rates(draw(np.random.default_rng(0), identities, population)[0], 0.01, True)
    (paragraph,) = who_is_wronged(put_rates(store, {"A": result}))
    matches = paragraph.partition("False rejections")[0]
    worst = max("0123", key=lambda group: result.score("fmr", group).value)
    assert (
        "falsely matches 1 in 100 pairs" in matches
        and f'within the group "{worst}"' in matches
        and words in matches
    )


def test_the_figures_show_the_stored_rates(store):
    result = error_rates(draw(np.random.default_rng(0), 30, UNEQUAL)[0], 0.002)
    results = put_rates(store, {"A": result})
    curve, point = errors.det(results, Figure(kind="det")).figure.axes[0].lines[-2:]
    fmr, fnmr = (result.score(metric, "3").value for metric in ("fmr", "fnmr"))
    assert point.get_xydata().tolist() == [[fmr, fnmr]]
    assert np.interp(fmr, *curve.get_xydata()[::-1].T) == pytest.approx(fnmr, rel=0.15)
    for line in (
        errors.score_distributions(results, Figure(kind="score_distributions")).figure.axes[0].lines[:-1]
    ):
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(1, abs=0.1)
    texts = [
        text.get_text() for text in errors.fmr_matrix(results, Figure(kind="fmr_matrix")).figure.axes[0].texts
    ]
    few = (result.arrays["matrix_false_matches"] < 10).ravel().tolist()
    assert texts[-1] == f"{fmr * 1e5:,.0f}" and [text.startswith("< ") for text in texts] == few and any(few)


@pytest.mark.filterwarnings("error")
def test_a_model_without_errors_and_one_without_scores_still_have_a_report(store):
    labels = np.repeat(np.arange(40), 2)
    perfect, flat = (People.of(each, labels, labels % 2) for each in (np.eye(40)[labels], np.ones((80, 4))))
    put_rates(
        store, {"Perfect": error_rates(perfect, 0.01, True, 0.5), "Flat": error_rates(flat, 0.01, True)}
    )
    write_report(store)
    page = (outputs(store) / "report.html").read_text()
    assert "falsely matches none of the pairs" in page and "have collapsed" in page


def test_the_report_needs_no_torch(store, measured):
    put_rates(store, {"A": measured[0], "B": measured[1]})
    code = (
        f"import sys, orchestrator; results = orchestrator.load_results({str(outputs(store))!r})\n"
        "assert results.differences['identity_low'].count() and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
