"""Nothing that is meant for sharing holds a path, or the name of a person in the data."""

import shutil
import subprocess
import zipfile

import polars as pl

from tests.studying import call, debug_run, write_study

STUDY = """
seeds: [0, 1]
plugins: [mine.py]
base:
  data: {source: ROOT/faces/manifest.csv, group: gender, sets: {again: ROOT/some}}
  train: {epochs: 2}
  method: {partitions: 1}
variants:
  Base:
  Broken: {loss: {name: mine}, grid: {loss.file: [ROOT/a/x.txt, ROOT/b/x.txt]}}
  Tuned:
    method: {name: invreg}
    loss: {name: mine}
    search: {trials: 4, space: {loss.file: [ROOT/b/x.txt, ROOT/a/y.txt]}}
figures: [{kind: partition_makeup}, {kind: worst_identities}, {kind: hard_pairs}]
"""
PLUGIN = """
from fairtrain.errors import DivergedError
from fairtrain.losses import LOSSES, ArcFace
from fairtrain.settings import InputPath

@LOSSES.register("mine")
class Mine(ArcFace):
    class Settings(ArcFace.Settings):
        file: InputPath

    def margin(self, cosines):
        if fault := self.settings.file.read_text():
            raise {"bug": KeyError, "nan": DivergedError}[fault](f"{self.settings.file}, Givenname_7")
        return super().margin(cosines)
"""


def texts(path):
    yield path.read_bytes()
    if path.suffix == ".parquet":
        yield pl.read_parquet(path).write_csv().encode()
    if path.suffix == ".pdf" and shutil.which("pdftotext"):
        yield subprocess.check_output(["pdftotext", path, "-"])
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())


def test_no_output_of_a_study_on_photographs_names_a_path_or_a_person(tmp_path, outside_data):
    root, lines = tmp_path / "home-of-a-user", ["path,identity,gender,full_name"]
    for number in range(1, 41):
        name = f"Givenname_{number}"
        for target in ("faces", *["some"] * (number < 7)):
            shutil.copytree(
                outside_data / f"faces/orl/s{number}", root / target / name, copy_function=shutil.copyfile
            )
        files = sorted((root / "faces" / name).iterdir())
        lines += [f"{name}/{file.name},{name},{'fm'[number % 2]},{name} Family" for file in files]
    (root / "faces/manifest.csv").write_text("\n".join(lines))
    (root / "mine.py").write_text(PLUGIN)
    for file, text in (("a/x.txt", "bug"), ("a/y.txt", "nan"), ("b/x.txt", "")):
        (root / file).parent.mkdir(exist_ok=True)
        (root / file).write_text(text)

    assert debug_run(write_study(root, STUDY.replace("ROOT", str(root))), root / "out") == 1
    folder = root / "out/study"
    for format in ("json", "parquet", "xlsx", "weights", "onnx"):
        assert (
            call("export", folder, "--format", format, *["--row", "Base"] * (format in ("weights", "onnx")))
            == 0
        )
    table = (folder / "table.md").read_text()
    assert all(
        part in table for part in ("file=a/x.txt", "failed (KeyError in mine.py", "left out", "92x112")
    )
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert len(files) > 25
    private = [b"Givenname", b"home-of-a-user", str(tmp_path.parent).encode(), b"site-packages"]
    assert [
        (path.name, word) for path in files for text in texts(path) for word in private if word in text
    ] == []
