"""Writing a trained network for use outside this package."""

import copy
import logging
import warnings
from collections import OrderedDict
from pathlib import Path, PureWindowsPath
from typing import Any

import torch

from fairtrain.methods.suppression import Suppressed
from fairtrain.models.base import Model
from fairtrain.models.onnx import PRODUCER
from fairtrain.models.staged import StagedModel
from fairtrain.models.weights import METADATA_KEY


def export_state_dict(network: torch.nn.Module, path: Path | str) -> None:
    """Save a plain state dict. A standard iResNet's has exactly arcface_torch's keys."""
    model, added = network, {}
    if isinstance(network, Suppressed):
        model, added = network.model, network.generator.state_dict(prefix="generator.")
    tensors = model.state_dict() | added
    state: Any = OrderedDict((key, tensor.cpu().contiguous()) for key, tensor in tensors.items())
    if isinstance(model, Model):
        dropped = {*model.settings.starting_point, *["frozen_stages"] * isinstance(model, StagedModel)}
        settings = model.settings.model_dump(mode="json", exclude=dropped)
        # torch keeps this attribute beside the keys, so the settings travel without upsetting a strict load.
        state._metadata = {METADATA_KEY: _without_folders(settings)}
    torch.save(state, path)


def _without_folders(value: Any) -> Any:
    """Dumped settings with each absolute path cut to its last part, since folders name their users."""
    if isinstance(value, dict):
        return {_without_folders(key): _without_folders(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_folders(each) for each in value]
    # Windows paths take either separator, so this finds the absolute paths of every system.
    if isinstance(value, str) and (path := PureWindowsPath(value.removeprefix("file://"))).root:
        return path.name or value
    return value


def export_onnx(network: Any, path: Path | str) -> None:
    """Save one ONNX file from `images` (any number, RGB in [-1, 1]) to raw `embeddings`."""
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass  # slow to import

    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format).eval()
    # The exporter remarks on torchvision's absence and on its own deprecations, which no user can act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network,
            (torch.zeros(2, 3, network.input_size, network.input_size),),
            input_names=["images"],
            output_names=["embeddings"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
    assert program is not None
    # Each node records the stack trace that made it, with the paths of this machine.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.producer_name = PRODUCER
    program.save(path, external_data=False)
