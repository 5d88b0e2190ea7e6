"""Checking that what a worker really loads is what the run's keys stand for."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from fairtrain.data.splits import Splits
from fairtrain.errors import InputError
from orchestrator.plan.code import Code
from orchestrator.plan.hashing import contents, stamps
from orchestrator.plan.inputs import Input
from orchestrator.plan.runs import RunPlan, set_fingerprint

_watched: list[Input] = []
_written: set[Input] = set()


class Guard:
    """Enter it before the run's components are built, and call `check` before anything is stored."""

    def __init__(self, run: RunPlan, code: Code, splits: Splits) -> None:
        if edited := [part for part, planned in run.code.items() if code[part].hash != planned]:
            raise InputError(
                f"The worker's code for {', '.join(edited)} is not the driver's. "
                "Either it was edited after the study started, or a node has another version."
            )
        if edited := [name for name, data in run.data.items() if set_fingerprint(splits, name) != data]:
            raise InputError(f"The worker's {', '.join(edited)} set is not the one that was planned with.")
        self.plugins, self._modules = code.plugins, set(sys.modules)
        self._stamps = {place: stamps(place.path) for place, planned in run.files.items() if planned}
        self._different = [
            place for place, found in self._stamps.items() if contents(found) != run.files[place]
        ]
        self._plugins_places = [place for place in run.files if code[place.component].is_plugin]

    def __enter__(self) -> "Guard":
        _watched[:] = self._plugins_places
        if _watched:
            _hook()
        return self

    def __exit__(self, *_: object) -> None:
        _watched.clear()
        _written.clear()

    @property
    def written(self) -> list[Input]:
        """The places that a plugin writes to. They are its outputs, and no part of a key."""
        return list(_written)

    def check(self) -> None:
        for place, before in self._stamps.items():
            if place not in _written and (place in self._different or stamps(place.path) != before):
                raise InputError(
                    f"{place.path}, which the {place.component} reads, has changed since the study was "
                    "planned, or this node has another. Run the study again."
                )
        if self.plugins.modules and (strangers := self.plugins.strangers(sys.modules.keys() - self._modules)):
            for name in strangers:
                del sys.modules[name]  # or the next run on this worker would not be seen to import it
            raise InputError(
                f"A plugin imported {strangers[0]} by a computed name while training, so an edit to it would "
                "go unnoticed. Import it at the top of the plugin."
            )
        self._modules = set(sys.modules)


@cache
def _hook() -> None:
    sys.addaudithook(_note_writes)  # once, since a hook can never be removed


def _note_writes(event: str, arguments: tuple[Any, ...]) -> None:
    writing = event == "open" and _watched and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writing and not isinstance(arguments[0], int):
        path = Path(os.fsdecode(arguments[0])).absolute()
        _written.update(place for place in _watched if path.is_relative_to(place.path))
