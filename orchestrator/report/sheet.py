"""A table as it is printed, before it takes the form of any one format."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

MISSING = "–"
_COLUMNS_PER_PAGE = 9


class Cell(NamedTuple):
    value: str
    spread: str = ""
    mark: str = ""
    below: str = ""
    """A second line, which only the page shows."""

    def __str__(self) -> str:
        return f"{self.value} ± {self.spread}{self.mark}" if self.spread else self.value + self.mark


class Heading(NamedTuple):
    span: str
    """The wider heading that neighbouring columns share. May be empty."""
    label: str

    def __str__(self) -> str:
        return f"{self.span}, {self.label}" if self.span else self.label


@dataclass(frozen=True)
class Sheet:
    title: str
    headings: list[Heading]
    lines: list[tuple[str, list[Cell]]]
    notes: list[str] = field(default_factory=list)
    corner: str = "Row"

    def spans(self) -> list[tuple[str, list[int]]]:
        """Each wider heading, with the numbers of the columns under it."""
        runs = groupby(range(len(self.headings)), lambda index: self.headings[index].span)
        return [(span, list(indices)) for span, indices in runs]

    def page_wide(self) -> list["Sheet"]:
        """Sheets to stack, each with no more columns than a printed page can take."""
        return self.split([1] * len(self.headings), _COLUMNS_PER_PAGE)

    def split(self, widths: Sequence[float], room: float) -> list["Sheet"]:
        """Sheets to stack, each within `room`. A wider heading is cut only if it cannot fit by itself."""
        parts: list[list[int]] = [[]]

        def overflows(*indices: int) -> bool:
            return bool(parts[-1]) and sum(widths[index] for index in (*parts[-1], *indices)) > room

        for _, indices in self.spans():
            whole = sum(widths[index] for index in indices) <= room
            for piece in [indices] if whole else [[index] for index in indices]:
                if overflows(*piece):
                    parts.append([])
                parts[-1] += piece
        return [
            replace(
                self,
                headings=[self.headings[index] for index in part],
                lines=[(name, [cells[index] for index in part]) for name, cells in self.lines],
            )
            for part in parts
        ]


def number(value: float | None, scale: float = 1, decimals: int = 2, sign: str = "") -> str:
    return MISSING if value is None else f"{value * scale:{sign}z.{decimals}f}"


def listing(items: Sequence[object], most: int = 6, separator: str = ", ") -> str:
    shown = separator.join(str(item) for item in items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
