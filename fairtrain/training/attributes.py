"""The plain values that a component keeps on `self`, outside its `state_dict`.

Only those that training has changed are saved. The others follow from the settings, which may differ
between the runs that share a state.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_TORCHS_OWN = frozenset(vars(nn.Module()))
Packed = tuple[str, Any]


class Attributes:
    def __init__(self, component: nn.Module) -> None:
        self._component = component
        self._initial = self._present()

    def state_dict(self) -> dict[str, Packed]:
        return {name: now for name, now in self._present().items() if not _same(now, self._initial.get(name))}

    def _present(self) -> dict[str, Packed]:
        return {
            f"{path}:{name}": packed
            for path, module in self._component.named_modules()
            if not type(module).__module__.startswith("torch.")
            for name, value in vars(module).items()
            if name not in _TORCHS_OWN and (packed := _pack(value))
        }


def restore_attributes(component: nn.Module, state: dict[str, Packed], device: torch.device) -> None:
    for place, packed in state.items():
        path, _, name = place.rpartition(":")
        setattr(component.get_submodule(path), name, _unpack(packed, device))


def _pack(value: Any) -> Packed | None:
    """A copy that `torch.load` takes without running code, or None for any other kind of object."""
    if value is None or type(value) in (bool, int, float, str):
        return "plain", value
    if type(value) is Tensor:
        return "cpu" if value.is_cpu else "device", value.detach().to("cpu", copy=True)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return "array" if isinstance(value, np.ndarray) else "number", torch.tensor(np.array(value))
    if type(value) in (list, tuple, set, dict):
        items = [_pack(item) for item in (value.items() if isinstance(value, dict) else value)]
        return (type(value).__name__, items) if all(items) else None
    return None


def _unpack(packed: Packed, device: torch.device) -> Any:
    match packed:
        case "plain", value:
            return value
        case "cpu" | "device" as place, tensor:
            return tensor.to("cpu" if place == "cpu" else device, copy=True)
        case "array", tensor:
            return tensor.numpy().copy()
        case "number", tensor:
            return tensor.numpy()[()]
    kind: Any = {"list": list, "tuple": tuple, "set": set, "dict": dict}[packed[0]]
    return kind(_unpack(item, device) for item in packed[1])


def _same(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, Tensor):
        return one.dtype == other.dtype and torch.equal(one, other)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other)
