"""A row that trains nothing: what its model takes, and its key."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from fairtrain.data.cache import digest as digest_arrays
from fairtrain.data.splits import Splits
from fairtrain.models.base import Model
from fairtrain.models.checkpoints import describe_input
from fairtrain.models.finished import CHECKPOINT, EMBEDDINGS, open_finished
from fairtrain.models.onnx import is_onnx, side_files
from orchestrator.plan.code import Code
from orchestrator.plan.hashing import digest
from orchestrator.plan.inputs import Files, Inputs
from orchestrator.plan.pretrained import Pretrained
from orchestrator.spec.settings import effective


@dataclass(frozen=True)
class FinishedModel:
    settings: Any
    """With the input size, colour order and pixel range filled in."""
    key: str
    code: dict[str, str]
    files: Files
    pretrained: Pretrained | None


def plan_finished(
    settings: Any, splits: Splits, sets: Collection[str], code: Code, inputs: Inputs
) -> FinishedModel:
    """The model is opened, so that a file which cannot be scored is refused before any work starts."""
    network, part = open_finished(settings, splits, sets), f"model {settings.name}"
    parts, beside = [part, f"model {CHECKPOINT}"], []
    if settings.name == CHECKPOINT:
        settings = settings.model_copy(update=describe_input(network))
        parts += [f"model {each.settings.name}" for each in network.modules() if isinstance(each, Model)]
        beside = side_files(settings.weights) if is_onnx(settings.weights) else []
    pretrained = None if settings.name in (CHECKPOINT, EMBEDDINGS) else Pretrained.of(settings)
    values = effective(settings) | ({"pretrained": pretrained.hash} if pretrained else {})
    files: Files = {}
    fingerprints = {each: code[each].hash for each in parts}
    # A file's rows go by the lines of the whole source, which a split's own fingerprint leaves out.
    rows = [digest_arrays(splits.named(name).rows) for name in sets if settings.name == EMBEDDINGS]
    key = digest(inputs.hashable([values, beside], part, files), fingerprints, rows)
    return FinishedModel(settings, key, fingerprints, files, pretrained)
