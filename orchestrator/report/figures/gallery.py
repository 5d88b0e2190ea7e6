"""The figures folder: what it holds, and whether that is still current."""

from pathlib import Path

import xxhash
from pydantic import BaseModel

from orchestrator.report.columns import Column
from orchestrator.report.results import Results
from orchestrator.store.files import read_checked, write_checked

SUFFIXES = ("pdf", "png")


class Picture(BaseModel):
    name: str
    section: str
    caption: str
    drawn: bool = True
    """If not, the caption says why."""


class _Index(BaseModel):
    stamp: str = ""
    pictures: list[Picture] = []


def write_figures(results: Results, columns: list[Column], folder: Path) -> list[Picture]:
    """Draw the figures unless nothing has changed. Only files drawn here before are ever removed."""
    index_file = folder / ".index"
    before = _Index.model_validate_json(read_checked(index_file) or "{}")
    stamp = _stamp(results)
    if before.stamp == stamp and all(path.exists() for path in _files(before.pictures, folder)):
        return before.pictures

    from orchestrator.report.figures.drawing import draw_all

    pictures = draw_all(results, columns, folder)
    for path in _files(before.pictures, folder) - _files(pictures, folder):
        path.unlink(missing_ok=True)
    write_checked(index_file, _Index(stamp=stamp, pictures=pictures).model_dump_json().encode())
    return pictures


def _files(pictures: list[Picture], folder: Path) -> set[Path]:
    return {
        folder / f"{picture.name}.{suffix}" for picture in pictures if picture.drawn for suffix in SUFFIXES
    }


def _stamp(results: Results) -> str:
    """A hash of all that a figure can depend on, the drawing code included."""
    digest = xxhash.xxh3_128(results.study.model_dump_json().encode())
    for records in (results.records, results.states):
        digest.update(
            str(sorted((key, found.provenance.finished) for key, found in records.items())).encode()
        )
    digest.update(results.runs.write_csv().encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()
