"""The files that a component's settings name. A key covers their bytes."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairtrain.settings import TextInFile
from orchestrator.plan.hashing import contents, digest, stamps
from orchestrator.store import Store


@dataclass(frozen=True)
class Input:
    """A place that a setting of a component may name."""

    component: str
    path: Path

    @property
    def marker(self) -> str:
        """The object that a worker stores on seeing the component write there, as to a log of its own."""
        return f"written/{digest(self.component, str(self.path))}"


class Inputs:
    """Reads each place once, so that all of a study's runs are planned on the same bytes."""

    def __init__(self, store: Store, plugins: list[Path]) -> None:
        self.store = store
        self._folders = [Path.cwd(), *(path.parent for path in plugins)]
        self._contents: dict[Input, list[str]] = {}

    def hashable(self, value: Any, component: str, is_plugin: bool, found: dict[Input, list[str]]) -> Any:
        """The value with each file's content in its place. `found` gains the places that were looked at."""

        def look(path: Path) -> list[str]:
            place = Input(component, path.absolute())
            if place not in self._contents:
                self._contents[place] = contents(stamps(place.path)) if self._is_input(place) else []
            found[place] = self._contents[place]
            return found[place]

        def convert(item: Any) -> Any:
            if isinstance(item, Path):
                return look(item) or str(item)
            if not (is_plugin and isinstance(item, str)) or item in ("", ".", component.partition(" ")[2]):
                return item
            # A plugin may open plain text as a path, from its own folder, the study's or the current one.
            folders = [*self._folders, item.folder if isinstance(item, TextInFile) else Path()]
            places = dict.fromkeys(os.path.abspath(folder / os.path.expanduser(item)) for folder in folders)  # noqa: PTH100, PTH111
            files = sorted(each for place in places for each in look(Path(place)))
            return [item, files] if files else item

        return _mapped(value, convert)

    def _is_input(self, place: Input) -> bool:
        """A folder that holds the plugin or the results is no input, and nor is what the plugin writes."""
        ours = (*self._folders, Path(str(self.store)))
        if any(folder.is_relative_to(place.path) for folder in ours) or place.marker in self.store.index:
            return False
        return os.path.exists(place.path)  # noqa: PTH110 (pathlib raises on text that is too long for a name)


def _mapped(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [
            _mapped(item, convert) for item in (value if isinstance(value, list | tuple) else sorted(value))
        ]
    return convert(value)
