"""Following a plugin's imports, to the user's own modules and to installed packages."""

import ast
import importlib
import json
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import ModuleSpec
from pathlib import Path

import xxhash

from fairtrain.errors import InputError

# Our own libraries differ from machine to machine, as torch's builds do. They are recorded and not hashed.
OURS = frozenset(
    {"fairtrain", "orchestrator", "torch", "numpy", "scipy", "PIL", "pydantic", "polars", "ray", "optuna"}
    | {"__main__", *sys.stdlib_module_names}
)
SITE_FOLDERS = ("site-packages", "dist-packages")


@dataclass(frozen=True)
class Module:
    path: str
    source: bytes
    folders: tuple[str, ...] | None = None
    """Where its submodules are, if it is a package."""

    def imports(self, name: str) -> list[str]:
        """All that the module may import, also inside functions. `from a import b` gives `a` and `a.b`."""
        try:
            tree = ast.parse(self.source, self.path)
        except SyntaxError as error:
            raise InputError(
                f"{self.path}:{error.lineno}: the plugin failed to load: SyntaxError: {error.msg}"
            ) from error
        package = name if self.folders is not None else name.rpartition(".")[0]
        return [parent for found in imported_names(tree, package) for parent in _lineage(found)]


def imported_names(tree: ast.AST, package: str = "") -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                above = package.rsplit(".", node.level - 1)[0] if node.level else ""
                base = ".".join(filter(None, (above, node.module)))
                yield from filter(None, (base, *(base and f"{base}.{alias.name}" for alias in node.names)))
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ) if not name.startswith("."):
                yield name


def follow_imports(start: dict[str, Module], also: Iterable[str]) -> tuple[dict[str, Module], dict[str, str]]:
    """The user's own modules that these lead to, and the version of each other package. Nothing is run."""
    importlib.invalidate_caches()
    modules, packages, seen = dict(start), {}, set(start)
    waiting = [each for name, module in start.items() for each in module.imports(name)]
    waiting += [parent for name in also for parent in _lineage(name)]
    for name in waiting:  # a package comes before its modules, and the list grows
        parent = name.rpartition(".")[0]
        if name in seen or name in OURS or (parent and parent not in modules):
            continue
        seen.add(name)
        if not (spec := _find(name, modules.get(parent))):
            continue
        if version := installed_version(spec):
            packages[name] = version
        else:
            folders = spec.submodule_search_locations
            modules[name] = Module(
                spec.origin or "",
                Path(spec.origin).read_bytes() if spec.origin else b"",
                None if folders is None else tuple(folders),
            )
            waiting += modules[name].imports(name)
    return modules, packages


def installed_version(spec: ModuleSpec) -> str:
    """What stands for a module whose source is not the user's, or else nothing. A compiled one has a hash."""
    place = _place(spec)
    if "." not in spec.name:
        owners = [
            f"{each.name} {each.version.partition('+')[0]}"
            for each in metadata.distributions(path=[str(place.parent)])
            if _provides(each, place.name)
        ]
        if not owners and place.parent.name in SITE_FOLDERS:  # a system's packages may lack the list of files
            names = metadata.packages_distributions().get(spec.name, ())
            owners = [f"{name} {metadata.version(name)}" for name in names]
        if owners:
            return ", ".join(sorted(owners))
    compiled = spec.has_location and not str(spec.origin).endswith(".py")
    return xxhash.xxh3_128_hexdigest(Path(str(spec.origin)).read_bytes()) if compiled else ""


def find_version(name: str) -> str:
    """`installed_version` of a module as this machine has it."""
    spec = getattr(sys.modules.get(name), "__spec__", None) or _find(name, None)
    return installed_version(spec) if spec else ""


def is_users(name: str) -> bool:
    """Whether an imported top-level module is the user's own. torch makes up some that start with _."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if name in OURS or name.startswith("_") or not spec:
        return False
    return _place(spec).parent.name not in SITE_FOLDERS and not installed_version(spec)


def _place(spec: ModuleSpec) -> Path:
    return Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))


def _provides(distribution: metadata.Distribution, entry: str) -> bool:
    """Whether an installer copied that file or folder here. An editable install copies nothing."""
    files = "\n" + (distribution.read_text("RECORD") or "")
    if f"\n{entry}/" not in files and f"\n{entry}," not in files:
        return False
    return (
        not json.loads(distribution.read_text("direct_url.json") or "{}").get("dir_info", {}).get("editable")
    )


def _find(name: str, parent: Module | None) -> ModuleSpec | None:
    if parent:
        finders = filter(None, map(pkgutil.get_importer, parent.folders or ()))
        return next(filter(None, (finder.find_spec(name) for finder in finders)), None)
    return next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)


def _lineage(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
