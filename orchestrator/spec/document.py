"""A YAML 1.2 file as plain values, with the line that each came from."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from fairtrain.errors import InputError
from fairtrain.settings import TextInFile

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 200_000  # counted with aliases expanded

Key = tuple[str | int, ...]
_TAG = "tag:yaml.org,2002:"


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


@dataclass
class Document:
    """One file, or the value of one command-line option."""

    name: str
    folder: Path
    content: Any = None
    lines: dict[Key, int] = field(default_factory=dict)

    def where(self, key: Key) -> str:
        """`file:line` of the key, or of its nearest parent that is written down."""
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.name}:{self.lines[key]}" if key else self.name

    def mistake(self, key: Key, message: str) -> InputError:
        return InputError(f"{self.where(key)}: {message}")


def read_document(path: Path, name: str) -> Document:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}.") from error
    if len(text) > MAX_BYTES:
        raise InputError(f"{name}: is larger than the limit of {MAX_BYTES // 1024} KiB for a spec.")
    document = _Reader(Document(name, path.parent)).read(text)
    if not isinstance(document.content, dict):
        raise InputError(f"{name}: must hold keys and values, such as `name: my_study`.")
    return document


def python_document(content: Any, name: str) -> Document:
    """A dictionary as if it had been read from a file in the current folder."""

    def plain(value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            return TextInFile(os.fspath(value))
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        if hasattr(value, "tolist"):  # NumPy's arrays and numbers
            return plain(value.tolist())
        return [plain(item) for item in value] if isinstance(value, Iterable) else value

    if not isinstance(content, Mapping):
        raise InputError(f"{name}: must be a path or a dictionary, and not {type(content).__name__}.")
    return Document(name, Path(), plain(content))


def read_option(text: str, name: str) -> Document:
    document = _Reader(Document(name, Path())).read(text)
    document.lines.clear()
    return document


class _Reader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.yaml = YAML(typ="safe", pure=True)
        self.yaml.max_depth = MAX_DEPTH
        self.values = 0

    def read(self, text: str | bytes) -> Document:
        name = self.document.name
        try:
            root = self.yaml.compose(text)
            self.document.content = self.convert(root, ()) if root else None
        except MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            problem = " ".join(filter(None, (error.context, error.problem)))
            if "'\\t'" in problem:
                problem = "a tab has no fixed width in YAML; use spaces"
            elif "depth" in problem:
                problem = f"values are nested deeper than the limit of {MAX_DEPTH} levels"
            elif "escape" in problem:
                problem += "; write a Windows path without double quotes"
            raise InputError(f"{name}{line}: is not valid YAML: {problem}.") from error
        except YAMLError as error:
            raise InputError(f"{name}: is not UTF-8 text: {str(error).splitlines()[0]}.") from error
        return self.document

    def convert(self, node: Node, key: Key) -> Any:
        self.values += 1
        if len(key) > MAX_DEPTH or self.values > MAX_VALUES:
            limits = f"{MAX_DEPTH} levels and {MAX_VALUES:,} values"
            raise self.document.mistake(
                key, f"with its aliases expanded, the spec is past the limit of {limits}."
            )
        if isinstance(node, ScalarNode):
            return self.scalar(node, key)
        if isinstance(node, MappingNode):
            return self.mapping(node, key)
        for index, item in enumerate(node.value):
            self.document.lines[(*key, index)] = item.start_mark.line + 1
        return [self.convert(item, (*key, index)) for index, item in enumerate(node.value)]

    def mapping(self, node: MappingNode, parent: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value in node.value:
            if not isinstance(name_node, ScalarNode):
                raise self.document.mistake(parent, "a key must be plain text; put it in quotes.")
            # The text as typed, so that a row called `no` or `0.10` keeps its name.
            name = name_node.value.strip()
            key = (*parent, name)
            first_line = self.document.lines.get(key)
            self.document.lines[key] = name_node.start_mark.line + 1
            if name_node.tag == f"{_TAG}merge":
                for source in (
                    [value]
                    if not isinstance(value.value, list) or isinstance(value, MappingNode)
                    else value.value
                ):
                    if not isinstance(source, MappingNode):
                        raise self.document.mistake(key, "`<<` must merge keys and values.")
                    merged = self.convert(source, key) | merged
            elif name in own:
                raise self.document.mistake(
                    key, f"{dotted(key)} is written twice; it is also on line {first_line}."
                )
            else:
                own[name] = self.convert(value, key)
        return merged | own

    def scalar(self, node: ScalarNode, key: Key) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if kind in ("str", "timestamp", "value"):
            text = TextInFile(node.value.strip())
            text.folder = self.document.folder
            return text
        if kind == "int" and re.match(r"[-+]?0\d", node.value):
            hint = "Write decimals with a point, whole numbers without the zero, and text in quotes."
            raise self.document.mistake(key, f"the leading zero of {node.value} is ambiguous. {hint}")
        try:
            if kind in ("int", "float", "bool", "null"):
                return self.yaml.constructor.construct_object(node)
        except (ValueError, KeyError):
            pass
        raise self.document.mistake(key, f"{node.value[:40]} cannot be read as {kind}.")
