"""The plain values that a component keeps on `self`, outside its `state_dict`.

Only those that training has changed are saved. The others follow from the settings, which may differ
between the runs that share a state.
"""

import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

_TORCHS_OWN = frozenset(vars(nn.Module()))
_CONTAINERS: dict[str, Any] = {
    kind.__name__: kind for kind in (list, tuple, set, frozenset, dict, Counter, OrderedDict)
}
_FACTORIES = _CONTAINERS | {"int": int, "float": float}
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
            if not type(module).__module__.startswith(("torch.", "timm."))
            for name, packed in _values(module, {id(module)})
        }


def _values(owner: Any, seen: set[int]) -> Iterator[tuple[str, Packed]]:
    """Those of an object, and by dotted names those of the user's own objects that it holds."""
    for name, value in vars(owner).items():
        if isinstance(owner, nn.Module) and name in _TORCHS_OWN:
            continue
        if packed := _pack(value):
            yield name, packed
        elif id(value) not in seen and _is_users(value):
            yield from ((f"{name}.{inner}", each) for inner, each in _values(value, seen | {id(value)}))


def _is_users(value: Any) -> bool:
    package = type(value).__module__.partition(".")[0]
    library = package in ("fairtrain", *sys.stdlib_module_names) or "-packages" in (
        getattr(sys.modules.get(package), "__file__", None) or ""
    )
    own = not library and hasattr(value, "__dict__") and not isinstance(value, BaseModel | nn.Module | type)
    return own or type(value) is SimpleNamespace


def restore_attributes(component: nn.Module, state: dict[str, Packed], device: torch.device) -> None:
    for place, packed in state.items():
        path, _, names = place.rpartition(":")
        *holders, name = names.split(".")
        owner: Any = component.get_submodule(path)
        for holder in holders:
            owner = getattr(owner, holder, None)
        if owner is not None:  # or else `begin_epoch` has yet to make it
            vars(owner)[name] = _unpack(packed, device, vars(owner).get(name))


def _pack(value: Any) -> Packed | None:
    """A copy that `torch.load` takes without running code, or None for any other kind of object."""
    if value is None or type(value) in (bool, int, float, str):
        return "plain", value
    if type(value) is Tensor:
        return "cpu" if value.is_cpu else "device", value.detach().to("cpu", copy=True)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return "array" if isinstance(value, np.ndarray) else "number", torch.tensor(np.array(value))
    if isinstance(value, torch.Generator):
        return "torch generator", (value.device.type, value.get_state())
    if isinstance(value, np.random.Generator):
        return "numpy generator", _pack(value.bit_generator.state)
    if type(value) is np.random.RandomState:
        return "numpy state", _pack(value.get_state())
    if type(value) is random.Random:
        return "python generator", _pack(value.getstate())
    if type(value) is deque:
        return (packed := _pack(list(value))) and ("deque", (packed, value.maxlen))
    if type(value) is defaultdict:
        factory = getattr(value.default_factory, "__name__", "")
        return (packed := _pack(dict(value))) and ("defaultdict", (packed, factory))
    if type(value) in _CONTAINERS.values():
        items = [_pack(item) for item in (value.items() if isinstance(value, dict) else value)]
        return (type(value).__name__, items) if all(items) else None
    return None


def _unpack(packed: Packed, device: torch.device, present: Any = None) -> Any:
    """`present` is the value that is replaced."""
    match packed:
        case "plain", value:
            return value
        case "cpu" | "device" as place, tensor:
            return tensor.to("cpu" if place == "cpu" else device, copy=True)
        case "array", tensor:
            return tensor.numpy().copy()
        case "number", tensor:
            return tensor.numpy()[()]
        case "torch generator", (kind, state):
            return torch.Generator(device if kind == device.type else kind).set_state(state)
        case "numpy generator", state:
            state = _unpack(state, device)
            bits = getattr(np.random, state["bit_generator"])()
            bits.state = state
            return np.random.Generator(bits)
        case "numpy state", state:
            (legacy := np.random.RandomState()).set_state(_unpack(state, device))
            return legacy
        case "python generator", state:
            (generator := random.Random()).setstate(_unpack(state, device))
            return generator
        case "deque", (items, length):
            return deque(_unpack(items, device), length)
        case "defaultdict", (items, name):
            factory = getattr(present, "default_factory", _FACTORIES.get(name))
            return defaultdict(factory, _unpack(items, device))
    kind, items = _CONTAINERS[packed[0]], [_unpack(item, device) for item in packed[1]]
    return kind(dict(items) if issubclass(kind, dict) else items)


def _same(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, Tensor):
        return one.dtype == other.dtype and torch.equal(one, other)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other)
