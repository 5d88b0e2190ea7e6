"""The study's table for a terminal of any width. Columns move to a further block rather than get cut."""

from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from orchestrator.report.audit.rows import is_audit
from orchestrator.report.audit.sentence import who_is_wronged
from orchestrator.report.results import Results
from orchestrator.report.sheet import Cell, Sheet
from orchestrator.report.table import build_table

MOST_LINES = 100
_GAP = 2
_NARROWEST_HEADING = 12


def terminal_table(results: Results) -> RenderableType:
    opening = [Text(f"\n{text}") for text in (who_is_wronged(results) if is_audit(results) else [])]
    return Group(*opening, *(_Fitted(sheet) for sheet in build_table(results).sheets))


@dataclass(frozen=True)
class _Fitted:
    sheet: Sheet

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        sheet = self.sheet
        longest_name = max(cell_len(name) for name in (sheet.corner, *(name for name, _ in sheet.lines)))
        stacked = longest_name + sum(_widths(sheet, stacked=False)) > options.max_width
        widths = _widths(sheet, stacked)
        # Names may fold, down to a quarter of the line, if that keeps the numbers together.
        name_width = min(longest_name, max(options.max_width - sum(widths), options.max_width // 4))
        yield Text(f"\n{sheet.title}", "bold")
        for part in sheet.split(widths, options.max_width - name_width):
            yield from _block(part, name_width, stacked)
        if len(sheet.lines) > MOST_LINES:
            yield Text(f"{len(sheet.lines) - MOST_LINES:,} more rows are in table.md.")
        for note in sheet.notes:
            yield Text(note, "dim")


def _block(sheet: Sheet, name_width: int, stacked: bool) -> RenderResult:
    widths = _widths(sheet, stacked)
    spans = [(span, sum(widths[index] for index in own) - _GAP) for span, own in sheet.spans()]
    if any(span for span, _ in spans):
        above = _grid(name_width, [width for _, width in spans], header=False)
        above.add_row("", *(Text(span, justify="center") for span, _ in spans))
        yield above
    table = _grid(name_width, [width - _GAP for width in widths], header=True)
    for column, label in zip(table.columns, (sheet.corner, *(h.label for h in sheet.headings)), strict=True):
        column.header = Text(label)
    for name, cells in sheet.lines[:MOST_LINES]:
        table.add_row(Text(name), *(Text(_text(cell, stacked)) for cell in cells))
    yield table
    yield ""


def _grid(name_width: int, widths: list[int], header: bool) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, show_header=header, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False
    )
    table.add_column(width=name_width, overflow="fold")
    for width in widths:
        table.add_column(width=width, justify="right", overflow="fold")
    return table


def _text(cell: Cell, stacked: bool) -> str:
    return f"{cell.value}\n±{cell.spread}{cell.mark}" if stacked and cell.spread else str(cell)


def _widths(sheet: Sheet, stacked: bool) -> list[int]:
    widths = []
    for index, (_, label) in enumerate(sheet.headings):
        texts = [
            line for _, cells in sheet.lines[:MOST_LINES] for line in _text(cells[index], stacked).split("\n")
        ]
        widths.append(
            _GAP + max(map(cell_len, [*texts, *(label.split() if stacked else [label])]), default=0)
        )
    for span, own in sheet.spans():
        # A wider heading may wrap, but not inside a word such as a rate, nor into a tower.
        narrowest = max([min(cell_len(span), _NARROWEST_HEADING), *map(cell_len, span.split())])
        widths[own[0]] += max(0, narrowest + _GAP - sum(widths[index] for index in own))
    return widths
