"""Rows are compared only if they were scored on the same set and at the same rate."""

import pytest

from orchestrator import load_results
from orchestrator.report.comparison import difference_sheets, finding
from orchestrator.report.figures import overview
from orchestrator.report.figures.style import NothingToDraw
from orchestrator.report.table import build_table
from orchestrator.store.versions import write_study
from tests.report.stores import KNOWN, outputs, put_study

THREE = KNOWN | {"Other": KNOWN["Better"]}


def results_of(store, study):
    write_study(store, study)
    return load_results(outputs(store))


def scored(store, values, **other):
    """A study in which the last row's links have `other`."""
    study = put_study(store, values, figures=[{"kind": "sweep", "x": "method.weight"}])
    for run in study.runs:
        own = other if run.row == study.rows[-1].name else {}
        run.scores = [link.model_copy(update={"data": "first"} | own) for link in run.scores]
    return results_of(store, study)


@pytest.mark.parametrize(
    ("other", "how"), [({"data": "second"}, "on another test set"), ({"rate": 0.1}, "at another rate")]
)
def test_a_row_scored_otherwise_is_compared_nowhere(store, other, how):
    results = scored(store, KNOWN, **other)
    table = build_table(results)
    assert results.differences.is_empty() and not difference_sheets(results, table.columns)
    assert "*" not in str(table.ours) and table.frame["tar Avg"].to_list() == pytest.approx([72, 76])
    assert f"Not comparable with Base, being scored {how}: Better." in table.ours.notes
    assert "no row is compared with Base" in finding(results, table.columns)
    assert "Not like for like" in overview.sweep(results, results.figures[0]).figure.get_suptitle()
    for draw in (overview.differences, overview.tradeoff):
        with pytest.raises(NothingToDraw):
            draw(results, table.columns)


def test_the_other_rows_are_tested_as_if_it_were_not_there(store):
    alone = scored(store, KNOWN).differences
    results = scored(store, THREE, data="second")
    columns = build_table(results).columns
    assert len(alone) == 5 and results.differences.equals(alone)
    assert "higher for Better (+4.00);" in finding(results, columns)
    assert "leaves out 1 row" in finding(results, columns)
    ticks = overview.differences(results, columns).figure.axes[0].get_yticklabels()
    assert [tick.get_text() for tick in ticks] == ["Better"]


@pytest.mark.parametrize(
    ("test_sets", "settings", "compared"),
    [
        (["a"], [{"identities": 40}, {"identities": 80}, {"identities": 40}], {"Better", "Other"}),
        (["a", "b"], [{"seed": 0}, {"seed": 1}, {"seed": 0}], {"Other"}),
        (["a"], [{"group": "race"}, {"group": "race"}, {"group": "gender"}], {"Better"}),
        (
            ["a"],
            [{"attributes": name, "test": {"group": group}} for name, group in ("xg", "yg", "xh")],
            {"Better"},
        ),
    ],
)
def test_links_that_name_no_set_are_judged_by_the_studys_sets_and_settings(
    store, test_sets, settings, compared
):
    study = put_study(store, THREE)
    study.data += [
        study.data[0].model_copy(update={"name": "test", "fingerprint": each}) for each in test_sets
    ]
    for row, data in zip(study.rows, settings, strict=True):
        row.settings = row.settings | {"data": data}
    assert set(results_of(store, study).differences["row"]) == compared
