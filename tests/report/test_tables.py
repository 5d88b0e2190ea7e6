import re

import pytest
from pydantic import ValidationError

from benchmarks.report import PROVENANCE, group_scores
from orchestrator.layout import Figure, Table
from orchestrator.report.comparison import difference_sheets, finding, identity_sheet
from orchestrator.report.results import Results
from orchestrator.report.table import build_table
from orchestrator.store.records import FailureRecord, ScoreLink, ScoreRecord, StoredScore
from orchestrator.store.versions import write_study
from tests.report.stores import KNOWN, printed, put_study, search


def built(store):
    return build_table(Results(store, "s"))


def lines(sheet):
    return {name: [str(cell) for cell in cells] for name, cells in sheet.lines}


def said(store):
    return finding(Results(store, "s"), built(store).columns)


def test_the_default_table_has_values_worked_out_by_hand(store):
    put_study(store)
    sheet = built(store).ours
    assert [heading.label for heading in sheet.headings] == ["n", "A", "B", "Avg", "Std", "All"]
    assert sheet.headings[1].span == "TAR at FAR 1e-3 (%)"
    assert lines(sheet) == {
        "Base": ["3", "62.00 ± 2.00", "82.00 ± 2.00", "72.00 ± 2.00", "10.00 ± 0.00", "82.00 ± 2.00"],
        "Better": ["3", "66.33 ± 2.31*", "85.67 ± 4.16", "76.00 ± 3.00*", "9.67 ± 1.53", "85.67 ± 4.16"],
    }
    assert said(store) == (
        "On generated faces, compared with Base, TAR Avg is higher for Better (+4.00); "
        "no difference in TAR Std is resolved with 3 seeds."
    )


def test_a_row_that_loses_is_reported_as_losing(store):
    put_study(store, dict(reversed(KNOWN.items())))
    average, spread = difference_sheets(Results(store, "s"), built(store).columns)
    assert lines(average)["Base"] == ["3", "-4.00", "-6.48 to -1.52", "0.020", "0.020", "worse"]
    assert lines(spread)["Base"][-1] == "unresolved; over 100 seeds needed"
    assert "lower for Base (-4.00)" in said(store)


def test_failed_and_missing_seeds_are_said(store):
    study = put_study(store, KNOWN | {"Better": [KNOWN["Better"][0], None, None]})
    store.write(
        f"failures/{study.runs[4].state}",
        FailureRecord(reason="In /data/Ann.", log="", summary="it diverged"),
    )
    sheet = built(store).ours
    assert lines(sheet)["Better"][:2] == ["1", "65.00"]
    assert "Better: seed 1 failed (it diverged)." in sheet.notes
    assert "Better: seed 2 not finished." in sheet.notes
    assert "can be tested" in said(store)


def test_an_undefined_score_is_missing_with_its_reason_and_lowers_n(store):
    undefined = StoredScore(metric="tar", group="A", value=None, note="No genuine pairs.")
    defined = StoredScore(metric="tar", group="A", value=0.5)
    put_study(store, {"Some": [[defined], [undefined]], "None": [[undefined], [undefined]]})
    sheet = built(store).ours
    assert lines(sheet) == {"Some": ["2", "50.00 (n=1)"], "None": ["2", "–"]}
    assert "TAR at FAR 1e-3 (%), A: No genuine pairs." in sheet.notes


def test_a_set_without_groups_shows_all_in_place_of_the_declared_groups(store):
    score = StoredScore(metric="tar", group="All", value=0.5, note="No groups.", low=0.4, high=0.7)
    put_study(store, {"Only": [[score]]}, {"columns": [{"metric": "tar", "groups": ["each", "Avg", "Std"]}]})
    table = built(store)
    assert lines(table.ours) == {"Only": ["1", "50.00"]}
    assert all(text in " ".join(table.ours.notes) for text in ("No groups.", "one seed", "±15.00"))
    assert lines(identity_sheet(Results(store, "s"), table.columns)) == {"Only": ["40.00 to 70.00"]}


def test_a_declared_group_that_the_set_lacks_is_said(store):
    put_study(store, table={"columns": [{"metric": "tar", "groups": ["Asian", "B"], "decimals": 0}]})
    sheet = built(store).ours
    assert lines(sheet)["Base"] == ["3", "–", "82 ± 2"]
    assert any('no group "Asian"' in note for note in sheet.notes)


def test_further_sets_get_columns_and_validation_scores_get_none(store):
    study = put_study(store)
    for run in study.runs:
        for split, prefix, value in (("validation", "", 0.11), ("test", "children/", 0.22)):
            link = ScoreLink(
                key=f"{run.state}{split}", split=split, protocol="tar", rate=1e-4, epoch=10, prefix=prefix
            )
            run.scores.append(link)
            store.write(
                f"scores/{link.key}",
                ScoreRecord(scores=group_scores("tar", {"A": value}), provenance=PROVENANCE),
            )
    write_study(store, study)
    text = printed(store, 200)
    assert "children: TAR at FAR 1e-4 (%)" in text
    assert "22.00" in text and "11.00" not in text


def test_data_notes_and_searches_without_a_winner_are_said(store):
    study = put_study(store, searches=[search(variant="Tuned", winner=None)])
    study.data[0].notes.append("3 identities are also in test.")
    study.data[0].generated = False
    write_study(store, study)
    notes = " ".join(built(store).ours.notes)
    assert "3 identities are also in test." in notes and "Tuned has no row" in notes
    assert "generated" not in notes + said(store)


def test_a_table_of_data_counts_the_training_set(store):
    put_study(store, {}, {"of": "data"})
    counted = lines(built(store).ours)
    assert counted["race: Amber"] == ["4,200", "70.0", "420", "70.0"]
    assert counted["All"] == ["6,000", "100.0", "600", "100.0"]


def test_published_numbers_travel_in_the_store_and_stay_apart(store, tmp_path):
    file = tmp_path / "paper.csv"
    file.write_bytes("\ufeffTable 9\r\nMethod;aTPR South Asian;ifpr_std\r\nBase;12.30;4.5\r\n".encode())
    put_study(store, table={"published": {"file": file, "source": "A paper"}})
    file.unlink()
    table = built(store)
    assert table.published.headings == [("aTPR", "South Asian"), ("", "iFPR-std")]
    assert lines(table.published) == {"Base": ["12.30", "4.5"]}
    assert "12.3" not in str(lines(table.ours)) + table.frame.write_csv()


@pytest.mark.parametrize("width", [40, 80, 120, 250])
def test_the_terminal_never_cuts_a_number(store, width):
    groups = {f"Skin tone {index}": 0.5 + index / 37 for index in range(12)}
    row = "INV-REG [bold] (weight=0.0123, partitions=3, subsets=4, margin=0.35)"
    put_study(store, {name: [groups, {g: v * 1.1 for g, v in groups.items()}] for name in ("Base", row)})
    text = printed(store, width)
    assert max(map(len, text.splitlines())) <= width and "…" not in text and "[bold]" in text
    numbers = re.findall(r"\d+\.\d+", text)
    assert all(cell.value in numbers and cell.spread in numbers for cell in built(store).ours.lines[0][1][1:])


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (Table, {"columns": ["tarr"]}, 'Did you mean "tar"'),
        (Table, {"of": "data", "columns": ["tar"]}, "no effect"),
        (Table, {"published": {"source": "A paper"}}, "no published numbers"),
        (Figure, {"kind": "sweep"}, "needs x"),
        (Figure, {"kind": "epsilon", "real_faces": True}, "real_faces has no effect"),
    ],
)
def test_mistakes_in_a_layout_are_refused(model, given, message):
    with pytest.raises(ValidationError, match=message):
        model.model_validate(given)
