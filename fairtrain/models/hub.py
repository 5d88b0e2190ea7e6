"""Importing timm, and fetching its pretrained weights."""

import importlib
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from fairtrain.errors import InputError, nearest

_BOX_OPERATOR = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"


@cache
def import_timm() -> ModuleType:
    """It takes seconds, so only those who use it pay."""
    try:
        importlib.import_module("torchvision")
    except RuntimeError:
        # timm needs only torchvision's Python parts. Where the compiled part was built for another torch,
        # as PyPI's is beside a CPU build, the import fails for want of two operators that detectors use.
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", _BOX_OPERATOR)
    return importlib.import_module("timm")


def configuration(architecture: str) -> Any:
    """What timm knows of an architecture and its weights."""
    timm, name = import_timm(), architecture.partition(".")[0]
    if not timm.is_model(name):
        hint = nearest(name, timm.list_models())
        raise InputError(
            f'model.architecture is "{architecture}", which timm does not have. {hint}'
            "timm.list_pretrained() gives the names."
        )
    tagged = timm.list_pretrained(f"{name}.*")
    if name != architecture and architecture not in timm.list_models(f"{name}.*", include_tags=True):
        choices = f"Choose from: {', '.join(tagged)}." if tagged else f'Write "{name}".'
        raise InputError(f'model.architecture is "{architecture}", and timm has no such weights. {choices}')
    return timm.get_pretrained_cfg(architecture)


def weights_source(file: Path) -> dict[str, Any]:
    """What makes timm load that file. It goes by the extension, which those in a hub's cache lack."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return {"state_dict": load_file(file)}
    except SafetensorError:
        return {"file": str(file), "custom_load": file.suffix == ".npz"}


@cache
def download(architecture: str) -> Path:
    """The file of pretrained weights. Once it is in the hub's cache, the network is never used again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    found = configuration(architecture)
    if not found.hf_hub_id:
        raise InputError(
            f"timm has no pretrained weights for {architecture}. Set model.pretrained to false, or to a file."
        )
    repository, _, revision = found.hf_hub_id.partition("@")
    name = found.hf_hub_filename or "model.safetensors"
    if isinstance(path := try_to_load_from_cache(repository, name, revision=revision or None), str):
        return Path(path)
    try:
        return Path(hf_hub_download(repository, name, revision=revision or None))
    except Exception as error:  # the hub's client passes on those of its HTTP library
        raise InputError(
            f"The pretrained weights of {architecture} are not on this machine, and could not be downloaded "
            f"({type(error).__name__}). Try again with a network. Or copy {name} from "
            f"https://huggingface.co/{repository}, and set model.pretrained to its path."
        ) from error
