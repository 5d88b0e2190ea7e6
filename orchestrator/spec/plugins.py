"""Users' own losses, methods and models, with the modules that they import.

They are read once and then run from that text, on the driver and on every worker. So what is hashed is what
runs, whatever happens to the files meanwhile.
"""

import importlib
import linecache
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import xxhash
from pydantic import ConfigDict, TypeAdapter

from fairtrain.errors import InputError
from fairtrain.registry import LOSSES, METHODS, MODELS
from orchestrator.spec.imports import Module, follow_imports, is_users

MODULE_PREFIX = "orchestrator_plugin_"


@dataclass(frozen=True)
class Plugins:
    __pydantic_config__ = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    modules: dict[str, Module] = field(default_factory=dict)
    """The plugins, whose names start with `MODULE_PREFIX`, and the user's modules that they import."""
    packages: dict[str, str] = field(default_factory=dict)
    """The version of each installed package that they import."""
    computed: tuple[str, ...] = ()
    """Modules that were imported by a computed name, so that any plugin may be the one that uses them."""

    @property
    def roots(self) -> list[str]:
        return [name for name in self.modules if name.startswith(MODULE_PREFIX)]

    @property
    def paths(self) -> list[Path]:
        return [Path(self.modules[name].path) for name in self.roots]

    @cached_property
    def json(self) -> bytes:
        return TypeAdapter(Plugins).dump_json(self)

    @cached_property
    def key(self) -> str:
        return xxhash.xxh3_128_hexdigest(self.json) if self.modules else ""

    @staticmethod
    def from_json(content: bytes) -> "Plugins":
        return TypeAdapter(Plugins).validate_json(content)

    def load(self) -> None:
        """Run the plugins, which registers their components, in place of any that were loaded before."""
        if _IMPORTER.loaded == self:
            return
        _IMPORTER.replace(self.modules)
        for name in self.roots:
            try:
                importlib.import_module(name)
            except Exception as error:
                own = {module.path for module in self.modules.values()}
                frames = [
                    frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own
                ]
                where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else self.modules[name].path
                raise InputError(
                    f"{where}: the plugin failed to load: {type(error).__name__}: {error}"
                ) from error
        _IMPORTER.loaded = self

    def strangers(self, names: Iterable[str]) -> list[str]:
        """Those of the imported modules that are the user's own, and yet not among these."""
        known = self.modules.keys() | self.packages.keys()
        unknown = {name: name.partition(".")[0] for name in names if name not in known and _is_file(name)}
        own = {top for top in unknown.values() if top in self.modules or is_users(top)}
        return sorted(name for name, top in unknown.items() if top in own)


def _is_file(module: str) -> bool:
    return getattr(getattr(sys.modules.get(module), "__spec__", None), "has_location", False)


def read_plugins(paths: Sequence[Path]) -> Plugins:
    """Read and load the plugins. They can import what lies beside them, or in the current folder."""
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path}: a plugin must be one Python file.")
    roots = {
        MODULE_PREFIX + path.stem.replace(".", "_"): Module(str(path), path.read_bytes()) for path in paths
    }
    _IMPORTER.replace({})
    if not roots:
        return Plugins()
    with _searched([*(path.parent for path in paths), Path.cwd()]):
        before = set(sys.modules)
        first = Plugins(*follow_imports(roots, ()))
        first.load()
        # Running them may have added to sys.path, or imported modules by a computed name.
        found = Plugins(*follow_imports(roots | first.modules, ()))
        computed = tuple(found.strangers(set(sys.modules) - before))
        plugins = Plugins(*follow_imports(found.modules, computed), computed)
        plugins.load()
    return plugins


@contextmanager
def _searched(folders: list[Path]) -> Iterator[None]:
    """After the installed packages, so that a file beside a plugin cannot hide one of those."""
    before = list(sys.path)
    sys.path += map(str, folders)
    try:
        yield
    finally:
        sys.path[:] = before


class _Importer(MetaPathFinder, Loader):
    """Serves modules from the text that was read, and never from their files or Python's compiled copies."""

    def __init__(self) -> None:
        self.modules: dict[str, Module] = {}
        self.loaded: Plugins | None = None

    def replace(self, modules: dict[str, Module]) -> None:
        stale = self.modules.keys() | modules.keys()
        for name in stale:
            sys.modules.pop(name, None)
        for registry in (LOSSES, METHODS, MODELS):
            registry.remove(stale)
        self.modules, self.loaded = modules, None
        if modules and self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not (module := self.modules.get(name)):
            return None
        spec = ModuleSpec(name, self, origin=module.path or None)
        spec.has_location = bool(module.path)
        spec.submodule_search_locations = None if module.folders is None else list(module.folders)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        own = self.modules[module.__name__]
        # With no time of change, the lines stay as they are for tracebacks and `inspect`.
        lines = own.source.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[own.path] = (len(own.source), None, lines, own.path)
        exec(compile(own.source, own.path, "exec"), vars(module))


_IMPORTER = _Importer()
