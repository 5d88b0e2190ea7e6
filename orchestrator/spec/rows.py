"""Variants, grids and search spaces, expanded into rows."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orchestrator.privacy import without_folders
from orchestrator.spec.entries import Entry, Setting, flatten
from orchestrator.spec.search import Range, Search
from orchestrator.spec.settings import RunSettings, check_known, resolve


@dataclass(frozen=True)
class Row:
    name: str
    variant: str
    point: dict[str, Any]
    settings: RunSettings
    where: str
    unused: dict[Setting, str]


@dataclass(frozen=True)
class Family:
    """A variant at one point of its grid: a row, or the search that will choose one."""

    variant: str
    where: str
    entries: list[Entry]
    fixed: list[Entry]
    """The values of the grid."""
    search: Search | None
    axes: list[Entry]
    """The search's space. Each value is a range or a tuple of choices."""
    paths: tuple[str, ...]
    """The absolute paths among all values of the grid and the space, which row names must tell apart."""

    def row(self, point: dict[str, Any] | None = None) -> Row:
        """The row at a point of the search's space, or the only row if there is no search."""
        chosen = self.fixed + [at(axis, _as_written(axis, point[axis.name])) for axis in self.axes if point]
        leaves = [leaf for entry in chosen for leaf in flatten(entry)]
        for leaf in leaves:
            check_known(leaf)
        settings, unused = resolve(self.entries + leaves)
        values = {entry.name: entry.value for entry in chosen if entry.setting[:2] not in unused}
        return Row(self._name(values), self.variant, values, settings, self.where, unused)

    def extremes(self) -> Iterator[Row]:
        """Rows that between them take every choice and both ends of every range."""
        ends = {
            axis.name: (axis.value.low, axis.value.high) if isinstance(axis.value, Range) else axis.value
            for axis in self.axes
        }
        first = {name: values[0] for name, values in ends.items()}
        yield (row := self.row(first))
        for axis in self.axes:
            value = row.settings.dump().get(axis.setting[0], {}).get(axis.setting[-1])
            if isinstance(axis.value, Range) and not axis.value.integer and type(value) is int:
                raise axis.mistake(f"{axis.name} takes whole numbers, so write both ends without a point.")
            if isinstance(axis.value, Range) and axis.value.integer and type(value) is float:
                raise axis.mistake(
                    f"{axis.name} takes fractions, "
                    "but whole numbers at both ends would try only whole numbers. "
                    f"Write {axis.value.high}.0, or list the choices."
                )
        for name, values in ends.items():
            yield from (self.row(first | {name: value}) for value in values[1:])

    @property
    def name(self) -> str:
        return self._name({entry.name: entry.value for entry in self.fixed}) or "search"

    def _name(self, point: dict[str, Any]) -> str:
        return _row_name(self.variant, without_folders(point, self.paths))


def at(axis: Entry, value: Any) -> Entry:
    return Entry(axis.setting, value, axis.document, axis.key)


def _as_written(axis: Entry, value: Any) -> Any:
    """The axis's own copy of a choice, which for a relative path knows its folder."""
    return value if isinstance(axis.value, Range) else axis.value[axis.value.index(value)]


def grid_points(axes: list[Entry]) -> Iterator[list[Entry]]:
    return map(list, itertools.product(*([at(axis, value) for value in axis.value] for axis in axes)))


def _row_name(variant: str, point: dict[str, Any]) -> str:
    last = [key.rpartition(".")[2] for key in point]
    labels = [
        key if last.count(short) > 1 or short == "name" else short
        for key, short in zip(point, last, strict=True)
    ]
    values = ", ".join(
        f"{label.removesuffix('.name')}={_text(value)}"
        for label, value in zip(labels, point.values(), strict=True)
    )
    return f"{variant} ({values})" if variant and values else variant or values


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
