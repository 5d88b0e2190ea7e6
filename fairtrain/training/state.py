"""Copies of training state that later steps cannot change."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor


def snapshot(value: Any) -> Any:
    """A deep copy with every tensor on the CPU, which can be written out while training goes on."""
    if isinstance(value, Tensor):
        return value.detach().to("cpu", copy=True)
    if isinstance(value, Mapping):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list):
        return [snapshot(item) for item in value]
    return value


def plain(value: Any) -> Any:
    """The value with arrays and tensors as Python's own lists and numbers, as a history holds them."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
