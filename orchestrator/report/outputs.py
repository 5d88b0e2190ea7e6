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
from orchestrator.store.outputs import FINAL, output_folder

DIFFERENCE_COLUMNS = [
    "row",
    "metric",
    "group",
    "n",
    "mean",
    "low",
    "high",
    "p",
    "p_holm",
    "identity_low",
    "identity_high",
]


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
def write_outputs(results: Results, draft: bool = False) -> str:
    """Write the outputs, and say where. A draft is only `table.*` and `runs.*`, without tests."""
    folder = output_folder(results.store, results.study.name, results.study.version)
    present = folder.list()
    table = build_table(results, tested=not draft)
    for name in filter(FINAL.fullmatch, present) if draft else ():
        folder.delete(name)
    for format, write in FORMATS.items():
        if format in ("md", "csv", "tex") or f"table.{format}" in present:  # an export must not go stale
            folder.put(f"table.{format}", write(table))
    folder.put("runs.csv", csv(results.runs))
    folder.put("runs.parquet", parquet(results.runs, data_notes(results)))
    if not draft:
        folder.put("differences.csv", csv(results.differences.select(DIFFERENCE_COLUMNS)))
        if len(results.group_differences):
            folder.put("group_differences.csv", csv(results.group_differences))
        elif "group_differences.csv" in present:
            folder.delete("group_differences.csv")
        origins = provenance(results, table.ours.notes)
        folder.put("study.json", to_json(origins, indent=1))
        pictures = write_figures(results, table.columns, folder, present)
        folder.put("report.html", page(results, table, origins, pictures, folder).encode())
        write_tensorboard(results, folder.under("tensorboard"))
    return folder.location
