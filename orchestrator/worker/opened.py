"""The files that this process opens while a plugin is at work, from Python's audit events."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

_NOT_FOR_A_PLUGIN = ("fairtrain", "orchestrator", "importlib", "linecache")


@dataclass
class Opened:
    modules: Collection[str]
    """Those of the plugins."""
    read: set[Path] = field(default_factory=set)
    """By a plugin, or by a library that it has called."""
    written: set[Path] = field(default_factory=set)
    updatable: set[Path] = field(default_factory=set)
    """Opened so that they could be changed in place, as `numpy.memmap` does unless told otherwise."""

    def note(self, path: Path, flags: int, frame: FrameType | None) -> None:
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL):
            self.written.add(path)
            return
        if flags & os.O_RDWR:
            self.updatable.add(path)
        while frame and (module := frame.f_globals.get("__name__", "")) not in self.modules:
            frame = None if module.partition(".")[0] in _NOT_FOR_A_PLUGIN else frame.f_back
        if frame:
            self.read.add(path)


_watching: list[Opened] = []


@contextmanager
def watching(opened: Opened) -> Iterator[None]:
    if opened.modules:
        _hook()
        _watching.append(opened)
    try:
        yield
    finally:
        _watching.clear()


@cache
def _hook() -> None:
    sys.addaudithook(_audit)  # once, since a hook can never be removed


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int):
        for opened in _watching:
            path = Path(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100
            opened.note(path, arguments[2], sys._getframe(1))
