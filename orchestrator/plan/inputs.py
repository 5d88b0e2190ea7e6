"""The files that a component's settings or a plugin's code name. A key covers their bytes."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairtrain.settings import TextInFile
from orchestrator.plan.code import Code
from orchestrator.plan.hashing import contents, digest, stamps
from orchestrator.store import Store

_FILE_NAME = re.compile(r"[^\0\n]*[^\0\n/.]\.(?!py$)[A-Za-z]\w*")
_FOLDER_NAME = re.compile(r"[^\0\n]*\w[^\0\n]*|\.\.")
FOLDERS_DEEP = 3


@dataclass(frozen=True)
class Input:
    """A place that a component may read."""

    component: str
    path: Path

    @property
    def marker(self) -> str:
        """The object that a worker stores on seeing the component write there, as to a log of its own."""
        return f"written/{digest(self.component, str(self.path))}"


Files = dict[Input, dict[Path, str]]
"""For each place, the hash of each file in it."""


class Inputs:
    """Reads each place once, so that all of a study's runs are planned on the same bytes."""

    def __init__(self, store: Store, code: Code) -> None:
        self.store, self.code = store, code
        self._folders = [Path.cwd(), *(path.parent for path in code.plugins.paths)]
        self._contents: Files = {}
        self._in_code: dict[str, list[Path]] = {}

    def hashable(self, value: Any, component: str, found: Files) -> Any:
        """The value with each file's content in its place. `found` gains the places that were looked at."""
        is_plugin = self.code[component].is_plugin

        def look(paths: Iterable[Path]) -> list[str]:
            # A folder that holds the plugin or the results is no input.
            ours = (*self._folders, Path(str(self.store)))
            places = [Input(component, p) for p in paths if not any(each.is_relative_to(p) for each in ours)]
            found.update({place: self._read(place) for place in places})
            return [each for place in places for each in found[place].values()]

        def convert(item: Any) -> Any:
            if isinstance(item, Path):
                return look([item.absolute()]) or str(item)
            if not (is_plugin and isinstance(item, str)) or item in ("", ".", component.partition(" ")[2]):
                return item
            # A plugin may open plain text as a path, from its own folder, the study's or the current one.
            folders = [*self._folders, item.folder if isinstance(item, TextInFile) else Path()]
            files = sorted(look(_joined(folders, [item])))
            return [item, files] if files else item

        converted, files = _mapped(value, convert), look(self._named_in_code(component))
        return [converted, files] if files else converted

    def _named_in_code(self, component: str) -> list[Path]:
        """The files that text in a plugin's code may name, whole or as in `folder / "name.txt"`."""
        if component not in self._in_code:
            texts, modules = sorted(self.code[component].texts), self.code.plugins.modules.values()
            names, inner = (list(filter(kind.fullmatch, texts)) for kind in (_FILE_NAME, _FOLDER_NAME))
            folders = [*self._folders, *(Path(module.path).parent for module in modules)]
            for _ in range(FOLDERS_DEEP if names else 0):
                folders += filter(os.path.isdir, _joined(folders, inner))
            self._in_code[component] = [path for path in _joined(folders, names) if not os.path.isdir(path)]  # noqa: PTH112
        return self._in_code[component]

    def _read(self, place: Input) -> dict[Path, str]:
        """The files that the plugin has been seen to write are left out."""
        if place not in self._contents:
            self._contents[place] = contents(
                {
                    file: stamp
                    for file, stamp in stamps(place.path).items()
                    if Input(place.component, file).marker not in self.store.index
                }
            )
        return self._contents[place]


def _joined(folders: Iterable[Path], names: list[str]) -> list[Path]:
    paths = (os.path.abspath(folder / os.path.expanduser(name)) for folder in folders for name in names)  # noqa: PTH100, PTH111
    return [Path(path) for path in dict.fromkeys(paths)]


def _mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [
            _mapped(item, convert) for item in (value if isinstance(value, list | tuple) else sorted(value))
        ]
    return convert(value)
