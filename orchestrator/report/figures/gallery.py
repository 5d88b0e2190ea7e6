"""The figures folder: what it holds, and whether that is still current."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import xxhash
from pydantic import BaseModel, ValidationError

from orchestrator.report.columns import Column
from orchestrator.report.figures.picture import Picture
from orchestrator.report.results import Results
from orchestrator.store.objects import Objects
from orchestrator.store.outputs import FIGURE

INDEX = "figures/.index"


class _Index(BaseModel):
    stamp: str
    pictures: list[Picture]


def write_figures(
    results: Results, columns: list[Column], folder: Objects, present: Collection[str]
) -> list[Picture]:
    """Draw the figures unless nothing has changed. Only files with our figures' names are ever removed."""
    stamp = _stamp(results)
    with suppress(ValidationError):
        before = _Index.model_validate_json(folder.get(INDEX) or b"")
        if before.stamp == stamp and all(name in present for each in before.pictures for name in each.files):
            return before.pictures

    from orchestrator.report.figures.drawing import draw_all

    for name in filter(FIGURE.fullmatch, present):
        folder.delete(name)
    pictures = draw_all(results, columns, folder)
    folder.put(INDEX, _Index(stamp=stamp, pictures=pictures).model_dump_json().encode())
    return pictures


def _stamp(results: Results) -> str:
    """A hash of all that a figure can depend on, the drawing code included."""
    digest = xxhash.xxh3_128(results.study.model_dump_json(exclude={"started"}).encode())
    for records in (results.records, results.states):
        digest.update(
            str(sorted((key, found.provenance.finished) for key, found in records.items())).encode()
        )
    digest.update(results.runs.write_csv().encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()
