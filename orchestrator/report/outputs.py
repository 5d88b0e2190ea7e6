"""Everything that a study writes to its folder."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic_core import to_json

from orchestrator.report.export import FORMATS, csv, parquet
from orchestrator.report.figures.gallery import write_figures
from orchestrator.report.notes import data_notes
from orchestrator.report.page import page
from orchestrator.report.provenance import provenance
from orchestrator.report.results import Results
from orchestrator.report.table import build_table
from orchestrator.report.tensorboard import write_tensorboard
from orchestrator.store.files import write_atomic
from orchestrator.store.store import Store

DIFFERENCE_COLUMNS = ["row", "metric", "group", "n", "mean", "low", "high", "p", "p_holm"]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large study's records all stay alive, and scanning them for cycles took a quarter of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def write_outputs(store: Store, name: str, draft: bool = False) -> None:
    """Build the outputs from the store alone. A draft is only `table.*` and `runs.*`, without tests."""
    results = Results(store, name)
    folder = store.results / name
    table = build_table(results, tested=not draft)
    for format in ("md", "csv", "tex"):
        write_atomic(folder / f"table.{format}", FORMATS[format](table))
    write_atomic(folder / "runs.csv", csv(results.runs))
    write_atomic(folder / "runs.parquet", parquet(results.runs, data_notes(results)))
    if draft:
        return
    write_atomic(folder / "differences.csv", csv(results.differences.select(DIFFERENCE_COLUMNS)))
    origins = provenance(results, table.ours.notes)
    write_atomic(folder / "study.json", to_json(origins, indent=1))
    pictures = write_figures(results, table.columns, folder / "figures")
    write_atomic(folder / "report.html", page(results, table, origins, pictures, folder / "figures").encode())
    write_tensorboard(results, folder / "tensorboard")
