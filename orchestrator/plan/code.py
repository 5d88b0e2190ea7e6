"""Fingerprints of the code that a result depends on. Comments, docstrings and layout play no part."""

import ast
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import fairtrain
from fairtrain.evaluation import protocols
from orchestrator.plan.hashing import digest
from orchestrator.spec.settings import COMPONENTS

LOOP = "training loop"
PARTITION_PROTOCOLS = ("partition_faces", "partition_makeup")  # for figures, on the training set
_ROOT = Path(fairtrain.__file__).parent
# Read now, as the modules are imported, so that an edit during a long study is not taken for what runs.
_SOURCES = {
    ".".join(path.relative_to(_ROOT.parent).with_suffix("").parts): path.read_bytes()
    for path in _ROOT.rglob("*.py")
}
_MESSAGES_ONLY = {"fairtrain.errors", "fairtrain.registry", "fairtrain.settings"}


def fingerprint(component: str) -> str:
    """The fingerprint of the loop, or of a component such as `loss arcface` or `protocol tar`."""
    kind, _, name = component.partition(" ")
    return _class_digest(COMPONENTS[kind][name]) if kind in COMPONENTS else _fixed_digest(component)


@cache
def _fixed_digest(component: str) -> str:
    if component == LOOP:
        return _closure_digest(["fairtrain.training.trainer"])
    name = component.removeprefix("protocol ")
    if name in PARTITION_PROTOCOLS:
        return _closure_digest(["fairtrain.methods.invreg.records"])
    return digest(_closure_digest(protocols.protocol_modules(name)), _parse(_source(protocols.__name__))[0])


@cache
def _class_digest(component: type) -> str:
    module = sys.modules[component.__module__]
    # A plugin may import through a package's `__init__`, so go by where its names were defined.
    used = [*component.__mro__, *(vars(module).values() if hasattr(module, "__source__") else ())]
    return _closure_digest(str(getattr(each, "__module__", "")) for each in used)


def _closure_digest(roots: Iterable[str]) -> str:
    """A hash of the modules, and of all that they import from fairtrain."""
    hashes: dict[str, str] = {}
    waiting = list(roots)
    while waiting:
        module = waiting.pop()
        if module not in hashes and module not in _MESSAGES_ONLY and (source := _source(module)):
            hashes[module], imports = _parse(source)
            waiting += imports
    return digest(sorted(hashes.values()))


def _source(module: str) -> bytes:
    """The text of a plugin or of a fairtrain module. Packages only re-export, and have none."""
    return _SOURCES.get(module) or getattr(sys.modules.get(module), "__dict__", {}).get("__source__", b"")


@cache
def _parse(source: bytes) -> tuple[str, list[str]]:
    tree = ast.parse(source)
    return digest(_essence(tree)), list(_imports(ast.walk(tree)))


def _imports(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _essence(node: Any) -> Any:
    """The syntax tree as lists, without docstrings, or the empty fields that newer Pythons add."""
    if isinstance(node, list):
        return [_essence(item) for item in node if not _does_nothing(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        fields = ((name, _essence(value)) for name, value in ast.iter_fields(node))
        return [type(node).__name__, {name: value for name, value in fields if value not in (None, [])}]
    return node


def _does_nothing(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
