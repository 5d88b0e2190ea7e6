"""Keeping text in a CSV file from being run as a formula."""

import re

# Text that already starts with apostrophes gets one more, so that `=a` and `'=a` stay two names.
_FORMULA = re.compile(r"['\s]*[=+\-@＝＋－＠\t\r\n]")


def as_text(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """The cell as it was before `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
