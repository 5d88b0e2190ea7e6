"""A study file with the files it extends and the command line's options, merged."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fairtrain.errors import InputError
from fairtrain.settings import TextInFile
from orchestrator.spec.document import Document, python_document, read_document, read_option
from orchestrator.spec.entries import Entry, entries_of
from orchestrator.spec.mistakes import explain
from orchestrator.spec.schema import StudyFile

MAX_CHAIN = 32
RECIPE_KEYS = {"extends", "base", "description", "plugins", "name"}
Overrides = Sequence[str] | Mapping[str, Any]
"""`KEY=VALUE` texts, or the values by key."""


@dataclass(frozen=True)
class Layer:
    document: Document
    file: StudyFile

    @classmethod
    def of(cls, document: Document) -> "Layer":
        try:
            return cls(document, StudyFile.model_validate(document.content))
        except ValidationError as error:
            key, message = explain(error, StudyFile, document.content)
            raise document.mistake(key, message) from error

    @property
    def base(self) -> list[Entry]:
        return entries_of(self.file.base, self.document, ("base",))

    @property
    def is_recipe(self) -> bool:
        return self.file.model_fields_set <= RECIPE_KEYS


def read_layers(study: Document, recipe: Path | None) -> list[Layer]:
    """The study and all that it extends, from the root down. `recipe` replaces the recipes at the root."""
    layers = _chain(study)
    if recipe is None:
        return layers
    while len(layers) > 1 and layers[0].is_recipe:
        del layers[0]
    return _chain(read_document(recipe, str(recipe))) + layers


def _chain(document: Document) -> list[Layer]:
    layers = [Layer.of(document)]
    seen = [Path(document.name).resolve()]
    while parent := layers[0].file.extends:
        if parent in seen or len(seen) > MAX_CHAIN:
            problem = (
                "extends this file in turn" if parent in seen else f"is past the limit of {MAX_CHAIN} files"
            )
            raise layers[0].document.mistake(("extends",), f"{parent} {problem}.")
        seen.append(parent)
        name = parent.relative_to(Path.cwd()) if parent.is_relative_to(Path.cwd()) else parent
        layers.insert(0, Layer.of(read_document(parent, str(name))))
    return layers


def last_to_set(layers: list[Layer], key: str) -> Layer:
    return next((layer for layer in reversed(layers) if key in layer.file.model_fields_set), layers[-1])


def read_overrides(options: Overrides) -> tuple[list[Entry], list[Layer]]:
    """The run settings among the overrides, and a layer for `seeds` if it is one of them."""
    name = "overrides" if isinstance(options, Mapping) else "--set"
    values = python_document(options, name).content if isinstance(options, Mapping) else _parse(options)
    seeds = [Layer.of(Document(name, Path(), {"seeds": values.pop("seeds")}))] if "seeds" in values else []
    return entries_of(values, Document(name, Path()), ()), seeds


def _parse(options: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for option in options:
        key, equals, text = (part.strip() for part in option.partition("="))
        if not (key and equals and text):
            raise InputError(f"--set {option}: write it as KEY=VALUE, such as train.epochs=20.")
        if key in values:
            raise InputError(f"--set: {key} is given twice.")
        values[key] = _option_value(
            f"[{text}]" if key == "seeds" and text[0] != "[" else text, f"--set {key}"
        )
    return values


def _option_value(text: str, name: str) -> Any:
    # The shell has already quoted the text, so ` #` and `: ` in a path are part of it.
    is_yaml = text[0] in "[{'\"" or re.fullmatch(r"[\w.+-]+", text)
    return read_option(text, name).content if is_yaml else TextInFile(text)
