import html
import json
import shutil
import subprocess

import openpyxl
import polars as pl
import pytest
from markdown_it import MarkdownIt

from fairtrain.errors import InputError
from orchestrator.report.export import FORMATS, export_table
from orchestrator.report.results import Results
from orchestrator.store import Store
from tests.report.stores import KNOWN, NASTY, export_file, outputs, put_study, read_csv
from tests.studying import call

NAMES = ["Base", NASTY, "{=A1}", "[a] *b* _c_ |d| $e$ #f ~g^ \\h --i λ=1 é"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("results"))
    published = {"source": NASTY, "rows": [{"method": NASTY, "avg": "12.30"}]}
    put_study(
        store, dict.fromkeys(NAMES, KNOWN["Better"]) | {"Base": KNOWN["Base"]}, {"published": published}
    )
    return {format: export_file(store, format) for format in FORMATS}


def test_flat_formats_keep_names_numbers_and_the_note_on_generated_faces(exported):
    as_json = json.loads(exported["json"].read_bytes())
    as_csv, as_parquet = read_csv(exported["csv"]), pl.read_parquet(exported["parquet"]).to_dicts()
    for rows in (as_json["rows"], as_csv, as_parquet):
        names = [f"'{name}" if rows is as_csv and name == NASTY else name for name in NAMES]
        assert next(iter(rows[0])) == "row" and [row["row"] for row in rows] == names
        assert [float(rows[1][f"tar Avg{part}"]) for part in ("", " spread", " n")] == pytest.approx(
            [76, 3, 3]
        )
    for notes in (as_json["notes"][0], as_csv[0]["notes"], as_parquet[0]["notes"]):
        assert "generated faces" in notes


def test_a_workbook_holds_text_and_no_formula(exported):
    book = openpyxl.load_workbook(exported["xlsx"])
    first_column = [cell.value for cell in book["Table"]["A"]]
    assert first_column[1:5] == NAMES and any("generated faces" in str(text) for text in first_column)
    assert book["Published"]["A2"].value == NASTY
    assert {cell.data_type for sheet in book for line in sheet for cell in line} == {"s", "n"}


def test_markdown_renders_each_name_as_it_was_written(exported):
    rendered = MarkdownIt().enable("table").render(exported["md"].read_text(encoding="utf-8"))
    assert all(f">{html.escape(name)}</td>" in rendered for name in NAMES)
    assert "generated faces" in rendered and "Published numbers" in rendered


def has_latex():
    if not all(map(shutil.which, ("pdflatex", "kpsewhich", "pdftotext"))):
        return False
    styles = ["booktabs.sty", "graphicx.sty", "lmodern.sty"]
    return subprocess.run(["kpsewhich", *styles], capture_output=True).returncode == 0


@pytest.mark.skipif(not has_latex(), reason="needs poppler, and LaTeX with booktabs, graphicx and lmodern")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles_inside_and_outside_a_float(exported, tmp_path, packages):
    shutil.copy(exported["tex"], tmp_path)
    # T1 has a real underscore, which pdftotext can read back.
    fonts = r"\usepackage[T1]{fontenc}\usepackage{lmodern}" if "graphicx" in packages else ""
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{{packages}}}{fonts}\begin{{document}}"
        r"\input{table}\begin{table}\caption{Ours}\input{table}\end{table}\end{document}"
    )
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert run.returncode == 0, run.stdout[-1500:]
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, text=True)
    assert "76.00" in text and "generated faces" in text
    if fonts:
        assert NASTY in text and "[a] *b* _c_ |d| $e$ #f ~g^ \\h --i" in text
        assert b"Overfull" not in run.stdout


def test_export_refuses_an_unknown_format_and_a_folder(store, tmp_path, capsys):
    put_study(store)
    with pytest.raises(InputError, match='Did you mean "xlsx"'):
        export_table(Results(store, "s"), "xls")
    assert call("export", outputs(store), "--format", "md", "--output", tmp_path) == 2
    assert "is a folder" in capsys.readouterr().err
