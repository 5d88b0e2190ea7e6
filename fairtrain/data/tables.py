"""Users' tables and lists, as people and spreadsheets save them."""

import csv
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from fairtrain.data.faceset import Attribute
from fairtrain.data.labels import read_attribute, read_identities
from fairtrain.data.names import comparable
from fairtrain.errors import InputError
from fairtrain.spreadsheet import as_text, from_text

DELIMITERS = "\t;,|"
MAX_TITLE_LINES = 50
MAX_LINE_LENGTH = 100_000
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?")

_NOT_TEXT = 'is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'


@dataclass(frozen=True)
class Table:
    """Columns of trimmed text, under names as `column_name` writes them."""

    path: Path
    columns: dict[str, list[str]]
    lines: list[int]
    """The line of the file that each row ends on."""

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> list[str]:
        return self.columns[name]

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def filled(self, name: str) -> list[str]:
        """A column in which every row must have a value."""
        if "" in self[name]:
            raise InputError(f"{self.where(self[name].index(''))}: the {name} is empty.")
        return self[name]

    def identities(self) -> Attribute:
        return read_identities(self.filled("identity"), self.where)

    def attribute(self, name: str) -> Attribute:
        return read_attribute(self[name], name, self.where)

    def numbers(self, name: str) -> np.ndarray:
        return np.array([number(text, self.where(row)) for row, text in enumerate(self.filled(name))])


def column_name(header: str) -> str:
    """`Skin Tone`, `skin-tone` and `SKIN_TONE` are all `skin_tone`."""
    return re.sub(r"[\s_-]+", "_", comparable(header).strip().lower())


def number(text: str, where: str) -> float:
    """A finite number, with a decimal point or comma. Ours are too small to have thousands marked."""
    try:
        if np.isfinite(value := float(text.replace(",", "."))):
            return value
    except ValueError:
        pass
    raise InputError(f'{where}: "{text}" is not a number.')


def whole_number(text: str, where: str) -> int:
    digits = text.removesuffix(".0")  # as pandas writes a column that once had a gap
    if not (digits.isdecimal() and len(digits) < 10):
        raise InputError(f'{where}: "{text}" is not a whole number of up to nine digits.')
    return int(digits)


def read_table(path: Path, required: Sequence[str] = ()) -> Table:
    """A table with a header row that has the `required` names. `a|b` requires either of two."""
    with _opened(path) as file:
        lines = _lines(file, path)
        top = list(islice(lines, MAX_TITLE_LINES))
        start, delimiter = _find_header(top, required, path)
        reader = csv.reader(
            chain(top[start:], lines), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            header = [cell.strip() for cell in next(reader)]
            names = [column_name(cell) for cell in header]
            if twice := [name for name in names if name and names.count(name) > 1]:
                raise InputError(f'{path}, line {start + 1}: there are two columns named "{twice[0]}".')
            needed = max(position for position, name in enumerate(names) if name) + 1
            table = Table(path, {name: [] for name in names if name}, [])
            for row in reader:
                cells = [_cell(text) for text in row]
                if not any(cells) or cells == header:
                    continue
                if len(cells) < needed or any(cells[needed:]):
                    raise InputError(
                        f"{path}, line {start + reader.line_num}: the header has {needed} columns and this "
                        f"row has {len(cells)}. Leave unknown values empty, "
                        f"and quote any that hold {delimiter!r}."
                    )
                table.lines.append(start + reader.line_num)
                for name, cell in zip(names, cells, strict=False):
                    if name:
                        table.columns[name].append(cell)
        except csv.Error as error:
            raise InputError(f"{path}, line {start + reader.line_num}: {error}. Check the quotes.") from error
    if not table:
        raise InputError(f"{path} has a header but no rows.")
    return table


def write_table(path: Path, columns: dict[str, Sequence[str]]) -> None:
    """A CSV file that `read_table` reads back, and in which a spreadsheet finds no formulas."""
    rows = chain([list(columns)], zip(*columns.values(), strict=True))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(as_text, row) for row in rows)


def read_list(path: Path, widths: Collection[int], notes: list[str]) -> Iterator[tuple[str, list[str]]]:
    """The place and fields of each line of a list without a header, whose lines all have numbers.

    Leading lines of another shape are taken for a title, and `notes` is told of them.
    """
    with _opened(path) as file:
        lines = _lines(file, path)
        top = list(islice(lines, MAX_TITLE_LINES))
        start, delimiter = _find_first_row(top, widths, path, notes)
        for line_number, line in enumerate(chain(top[start:], lines), start + 1):
            if fields := _fields(line, delimiter):
                where = f"{path}, line {line_number}"
                if len(fields) not in widths:
                    raise InputError(f"{where}: expected {_either(widths)} fields, but found {len(fields)}.")
                yield where, fields


def read_title(path: Path, widths: Collection[int]) -> list[str]:
    """The lines that `read_list` passes over."""
    with _opened(path) as file:
        top = list(islice(_lines(file, path), MAX_TITLE_LINES))
    return top[: _find_first_row(top, widths, path, [])[0]]


def read_integers(path: Path, width: int, dtype: type[np.integer]) -> np.ndarray:
    """A list of whole numbers as an array of shape (lines, width). It may have tens of millions of lines."""
    with _opened(path) as file:
        notes: list[str] = []
        start, delimiter = _find_first_row(
            list(islice(_lines(file, path), MAX_TITLE_LINES)), [width], path, notes
        )
    try:
        return np.loadtxt(path, dtype, None, delimiter, skiprows=start, ndmin=2, encoding="utf-8-sig")
    except ValueError:
        # Line by line is slow, but names the faulty line, and gets past a spreadsheet's empty cells.
        cells = (
            _integer(text, where, dtype) for where, row in read_list(path, [width], notes) for text in row
        )
        return np.fromiter(cells, dtype).reshape(-1, width)


def _cell(text: str) -> str:
    # Interned, so that a million rows that say "female" hold one string.
    text = text.strip()
    return sys.intern(from_text(text).strip())


def _integer(text: str, where: str, dtype: type[np.integer]) -> np.integer:
    try:
        return dtype(text)
    except (ValueError, OverflowError):
        raise InputError(f'{where}: "{text}" is not a whole number that fits {dtype.__name__}.') from None


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} {_NOT_TEXT}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(MAX_LINE_LENGTH):
        if "\0" in line:
            raise InputError(f"{path} {_NOT_TEXT}")
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"{path} has a line longer than the limit of {MAX_LINE_LENGTH:,} characters.")
        yield line


def _find_header(top: list[str], required: Sequence[str], path: Path) -> tuple[int, str]:
    widest: list[str] = []
    for start, line in enumerate(top):
        readings = {d: next(csv.reader([line], delimiter=d, skipinitialspace=True), []) for d in DELIMITERS}
        for delimiter, cells in sorted(readings.items(), key=lambda reading: -len(reading[1])):
            names = set(map(column_name, cells)) - {""}
            if names and all(names.intersection(name.split("|")) for name in required):
                return start, delimiter
            widest = max(widest, cells, key=len)
    wanted = ", ".join(name.replace("|", " or ") for name in required)
    found = f"Its header seems to be: {', '.join(widest)[:200]}." if widest else "It is empty."
    raise InputError(f"{path} needs a header row that names the columns {wanted}. {found}")


def _find_first_row(
    top: list[str], widths: Collection[int], path: Path, notes: list[str]
) -> tuple[int, str | None]:
    for start, line in enumerate(top):
        for delimiter in (*DELIMITERS, None):
            fields = _fields(line, delimiter)
            if len(fields) in widths and any(map(_NUMBER.fullmatch, fields)):
                if any(re.search(r"[^\W\d]", title) for title in top[:start]):
                    notes.append(f"What comes before line {start + 1} of a list was taken for a title.")
                return start, delimiter
    raise InputError(
        f"{path} does not start with lines of {_either(widths)} fields, with numbers among them."
    )


def _fields(line: str, delimiter: str | None) -> list[str]:
    return [field for cell in line.split(delimiter) if (field := cell.strip().strip('"'))]


def _either(widths: Collection[int]) -> str:
    return " or ".join(map(str, widths))
