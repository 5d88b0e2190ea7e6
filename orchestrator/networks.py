"""A stored run's network: what identifies it, and writing it out for use elsewhere."""

import io
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
import xxhash
from pydantic import ValidationError

from fairtrain.errors import InputError, suggest
from fairtrain.models.export import export_onnx, export_state_dict
from fairtrain.training.settings import Setup, TrainSettings
from fairtrain.training.trainer import restore_network
from orchestrator.errors import StorageError
from orchestrator.spec.plugins import Plugins, read_plugins
from orchestrator.spec.settings import COMPONENTS
from orchestrator.store import Store
from orchestrator.store.index import DAMAGED, object_name
from orchestrator.store.records import RunRecord, StateRecord, StudyRecord

WITNESS_LENGTH = 16
WITNESS_TOLERANCE = 0.02  # a GPU rounds otherwise than the CPU that exports


def weights_hash(state: dict[str, Any]) -> str:
    """A hash of every tensor of the network, the loss and the method."""
    digest = xxhash.xxh3_64()

    def add(value: Any) -> None:
        if isinstance(value, torch.Tensor):
            digest.update(value.contiguous().reshape(-1).view(torch.uint8).numpy().data)
        for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            add(item)

    add([*(state[part] for part in ("model", "loss", "method")), state.get("best")])
    return digest.hexdigest()


@torch.no_grad()
def witness(network: Any) -> list[float]:
    """The start of the embedding of a fixed image. It leaves the network in evaluation mode."""
    size = network.input_size
    image = torch.rand(1, 3, size, size, generator=torch.Generator().manual_seed(0)) * 2 - 1
    device = next(network.parameters(), image).device
    return network.eval()(image.to(device))[0, :WITNESS_LENGTH].float().nan_to_num().tolist()


def find_run(study: StudyRecord, row: str | None, seed: int | None) -> RunRecord:
    rows = [each.name for each in study.rows if each.settings]
    if row is None and len(rows) == 1:
        row = rows[0]
    if row not in rows:
        raise InputError(f"--row must name one of the study's rows. {suggest(row or '', rows)}")
    seed = study.seeds[0] if seed is None else seed
    if not (run := next((run for run in study.runs if (run.row, run.seed) == (row, seed)), None)):
        raise InputError(f"The study has no run with seed {seed}. Its seeds are {study.seeds}.")
    return run


def export_network(store: Store, study: StudyRecord, run: RunRecord, kind: str) -> bytes:
    """The very network that the run's scores come from, as `weights` or `onnx`."""
    if not run.epochs:
        raise InputError(f'The row "{run.row}" was scored as it is, so it has no trained network to export.')
    store.verify([run])
    weights = store.weights(run)[run.state]
    content = store.get(weights.checkpoint) if weights.checkpoint else None
    record = store.read(StateRecord, object_name("states", run.state, weights.hash))
    if not (content and record):
        if record:
            with suppress(StorageError):
                store.put(object_name("checkpoints", run.state, weights.hash, DAMAGED), b"")
        cause = "was damaged" if weights.checkpoint or weights.damaged else "is not in the store"
        raise InputError(
            f'The checkpoint of "{run.row}" with seed {run.seed} {cause}. Run the study again to train it.'
        )

    settings = next(row.settings for row in study.rows if row.name == run.row)
    Plugins().load()
    if any(settings[section]["name"] not in COMPONENTS[section] for section in ("model", "method")):
        _load_plugins(store, study, record, kind)
    model, method = (_settings(section, settings[section]) for section in ("model", "method"))
    state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    network = restore_network(Setup(model, None, method, TrainSettings()), state)
    if record.witness:
        was, now = torch.tensor(record.witness), torch.tensor(witness(network))
        if was.shape != now.shape or (was - now).norm() > WITNESS_TOLERANCE * was.norm():
            raise InputError(
                f'Today\'s code or files for the model "{model.name}" give another network than the one that '
                "was scored. Restore them, or run the study again."
            )
    with tempfile.TemporaryDirectory() as folder:
        (export_onnx if kind == "onnx" else export_state_dict)(network, path := Path(folder, "network"))
        return path.read_bytes()


def _load_plugins(store: Store, study: StudyRecord, record: StateRecord, kind: str) -> None:
    """Those that trained the state. Format 1 kept only their paths, so there they must not have changed."""
    if stored := record.provenance.plugins and store.get(f"plugins/{record.provenance.plugins}"):
        Plugins.from_json(stored).load()
        return
    plugins = read_plugins([Path(path) for path in study.plugins])
    trained = datetime.fromisoformat(record.provenance.finished or "1970-01-01T00:00:00Z").timestamp()
    for path in (Path(module.path) for module in plugins.modules.values() if module.path):
        if kind == "onnx" and not record.witness and path.stat().st_mtime > trained + 1:
            raise InputError(
                f"{path} has changed since this run was trained, so it may describe another network. "
                "Export the weights alone, or run the study again."
            )


def _settings(section: str, values: dict[str, Any]) -> Any:
    """The plugin that trained the state may be from before an accepted edit gave it further settings."""
    kind = COMPONENTS[section].get(values["name"])
    known = kind.Settings.model_fields if kind else values
    dropped = getattr(kind and kind.Settings, "starting_point", ())
    try:  # the starting weights play no part now, and their file may be gone
        return COMPONENTS[section].settings(
            **{key: value for key, value in values.items() if key in known and key not in dropped}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"The run's {section}.{problem['loc'][0]} no longer holds: {problem['msg']}."
        ) from error
