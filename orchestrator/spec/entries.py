"""Run settings as a flat list of what was written, and where."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fairtrain.errors import InputError
from orchestrator.spec.document import Document, Key, dotted

Setting = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Entry:
    """One value given to one run setting."""

    setting: Setting
    value: Any
    document: Document
    key: Key

    @property
    def name(self) -> str:
        return dotted(self.setting)

    def mistake(self, message: str) -> InputError:
        return self.document.mistake(self.key, message)

    def overlaps(self, other: "Entry") -> bool:
        return all(ours == theirs for ours, theirs in zip(self.setting, other.setting, strict=False))


def entries_of(values: dict[str, Any], document: Document, key: Key) -> list[Entry]:
    """The entries of a mapping whose keys may be nested, dotted, or both."""
    entries: dict[Setting, Entry] = {}
    for entry in flatten(Entry((), values, document, key)):
        if first := entries.get(entry.setting):
            raise entry.mistake(f"{entry.name} is written twice; it is also at {document.where(first.key)}.")
        entries[entry.setting] = entry
    return list(entries.values())


def flatten(entry: Entry) -> Iterator[Entry]:
    if not isinstance(entry.value, dict):
        yield entry
        return
    for name, value in entry.value.items():
        yield from flatten(
            Entry((*entry.setting, *name.split(".")), value, entry.document, (*entry.key, name))
        )


def nest(entries: list[Entry]) -> dict[str, Any]:
    """The entries as nested dictionaries. Later ones win. A set's bare path is short for its `source`."""
    tree: dict[str, Any] = {}
    for entry in entries:
        node = tree
        for part in entry.setting[:-1]:
            child = node.get(part)
            if not isinstance(child, dict):
                child = node[part] = {"source": child} if isinstance(child, str) else {}
            node = child
        last = entry.setting[-1]
        if isinstance(node.get(last), dict) and isinstance(entry.value, str) and entry.setting[0] == "data":
            node, last = node[last], "source"
        node[last] = entry.value
    return tree
