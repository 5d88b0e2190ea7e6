"""Sheets as GitHub-flavoured Markdown."""

import re

from orchestrator.report.sheet import Sheet

# An underscore inside a word starts no emphasis, and settings' names are full of those.
_MARKUP = re.compile(r"[\\`*<>&|\[\]$~#]|(?<![^\W_])_|_(?![^\W_])")


def markdown(sheets: list[Sheet]) -> str:
    return "\n".join(_sheet(sheet) for sheet in sheets)


def _sheet(sheet: Sheet) -> str:
    spans = {heading.span for heading in sheet.headings if heading.span}
    # Markdown has one line of headings, so a heading that all columns share moves to the title.
    short = [sheet.corner, *(heading.label for heading in sheet.headings)]
    shared = spans.pop() if len(spans) == 1 and len(set(short)) == len(short) else ""
    labels = [heading.label if shared else str(heading) for heading in sheet.headings]
    header = [_escape(text) for text in (sheet.corner, *labels)]
    body = [[_escape(name), *(_escape(str(cell)) for cell in cells)] for name, cells in sheet.lines]
    widths = [max(3, *map(len, column)) for column in zip(header, *body, strict=True)]
    rule = [":".ljust(widths[0], "-"), *(":".rjust(width, "-") for width in widths[1:])]
    table = [
        f"| {' | '.join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])} |"
        for line in (header, rule, *body)
    ]
    title = f"**{_escape(sheet.title)}** {_escape(shared)}".rstrip()
    return "\n".join([title, "", *table, "", *(f"- {_escape(note)}" for note in sheet.notes), ""])


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
