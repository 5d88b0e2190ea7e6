"""The folder of a study's outputs. It holds those of one version, and earlier versions' lie under it."""

import re
from typing import get_args

from orchestrator.layout import FigureKind
from orchestrator.store import format1
from orchestrator.store.objects import Objects
from orchestrator.store.store import Store
from orchestrator.store.versions import find_version

MARKER = ".version"
EVENTS = "events.out.tfevents.0.orchestrator-"
_KINDS = "|".join([*get_args(FigureKind), "differences|tradeoff|curves|search_(history|pareto|importance)"])
FIGURE = re.compile(rf"figures/(\.index|({_KINDS})(_\d+)?\.(pdf|png))")
FINAL = re.compile(rf"(group_)?differences\.csv|study\.json|report\.html|{FIGURE.pattern}")
"""The outputs that a draft leaves out."""
_OURS = re.compile(
    rf"table\.(md|csv|tex|json|parquet|xlsx)|runs\.(csv|parquet)|ray\.log|[^/]*seed_\d+\.(pt|onnx)"
    rf"|tensorboard/.*/{re.escape(EVENTS)}.*|{FINAL.pattern}"
)


def output_folder(store: Store, study: str, version: str) -> Objects:
    """Where a version's outputs go. Those of another version are first moved out of the way."""
    folder = store.results.under(study)
    if version != find_version(store, study):
        return folder.under(f"versions/{version}")
    shown = (folder.get(MARKER) or format1.VERSION.encode()).decode()
    if shown != version:
        for name in filter(_OURS.fullmatch, folder.list()):
            folder.put(f"versions/{shown}/{name}", folder.get(name) or b"")
            folder.delete(name)
        for inner in ("figures", "tensorboard"):
            folder.under(inner).prune()
        folder.put(MARKER, version.encode())
    return folder
