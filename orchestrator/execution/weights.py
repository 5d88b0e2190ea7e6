"""A stored run's network, written for use elsewhere."""

import io
import re
from pathlib import Path
from typing import Any

import torch

from fairtrain.errors import InputError, suggest
from fairtrain.models.export import export_onnx, export_state_dict
from fairtrain.training.settings import Setup, TrainSettings
from fairtrain.training.trainer import restore_network
from orchestrator.spec.plugins import Plugin
from orchestrator.spec.settings import COMPONENTS
from orchestrator.store import Store
from orchestrator.store.records import StudyRecord


def export_run(
    store: Store, name: str, row: str | None, seed: int | None, kind: str, output: Path | None
) -> Path:
    """Write a run's network as `weights` or `onnx`, and return the file."""
    study = store.study(name)
    rows = {each.name: each for each in study.rows if each.settings}
    if row is None and len(rows) == 1:
        row = next(iter(rows))
    if row is None or row not in rows:
        raise InputError(f"--row must name one of the study's rows. {suggest(row or '', rows)}")
    seed = study.seeds[0] if seed is None else seed
    run = next((run for run in study.runs if (run.row, run.seed) == (row, seed)), None)
    if run is None:
        raise InputError(f"The study has no run with seed {seed}. Its seeds are {study.seeds}.")
    content = store.checkpoints.read(run.state)
    if content is None:
        cause = "was damaged" if store.checkpoints.is_damaged(run.state) else "is not in the store"
        store.checkpoints.ask_for(run.state)
        raise InputError(
            f'The checkpoint of "{row}" with seed {seed} {cause}. Run the study again to train it.'
        )
    model, method = (
        _component(study, section, rows[row].settings[section]) for section in ("model", "method")
    )
    state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    network = restore_network(Setup(model, None, method, TrainSettings()), state)
    stem = re.sub(r"[^\w.=-]+", "_", f"{row} seed {seed}")[-150:]
    output = output or store.results / name / f"{stem}.{'onnx' if kind == 'onnx' else 'pt'}"
    output.parent.mkdir(parents=True, exist_ok=True)
    (export_onnx if kind == "onnx" else export_state_dict)(network, output)
    return output


def _component(study: StudyRecord, section: str, values: dict[str, Any]) -> Any:
    registry = COMPONENTS[section]
    for path in study.plugins if values["name"] not in registry else ():
        Plugin.read(Path(path)).load()
    # The starting weights play no part now, and their file may be gone.
    return registry.settings(**{key: value for key, value in values.items() if key != "weights"})
