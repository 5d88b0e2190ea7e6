"""Sheets as booktabs tables. They are not floats, so they can be input inside or outside of one."""

import unicodedata

from orchestrator.report.sheet import Cell, Sheet

_PREAMBLE = "% Needs \\usepackage{booktabs}. With graphicx too, a table wider than the line shrinks to fit.\n"
_FIT = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    "\n"
    r"\noindent\makebox[\linewidth]{\usebox0}\par\smallskip"
)
_GREEK = {
    chr(code): f"${chr(92)}{name}$"
    for code in range(ord("α"), ord("ω") + 1)
    for name in [unicodedata.name(chr(code)).split()[-1].lower().replace("lamda", "lambda")]
} | {"ο": "o", "Δ": r"$\Delta$", "Σ": r"$\Sigma$", "Λ": r"$\Lambda$", "Ω": r"$\Omega$"}
_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # after \\ these would be read as its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\`{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "–": "--", "≤": r"$\leq$", "≥": r"$\geq$", "\n": " "}
    | {char: f"$_{digit}$" for digit, char in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | _GREEK
)


def latex(sheets: list[Sheet]) -> str:
    return _PREAMBLE + "\\medskip\n".join(_sheet(sheet) for sheet in sheets)


def _sheet(sheet: Sheet) -> str:
    notes = " ".join(map(_escape, sheet.notes))
    return "\n".join(
        [
            r"\par\begingroup\small\setlength{\tabcolsep}{5pt}",
            rf"{{\centering {_escape(sheet.title)}\par}}\nopagebreak\smallskip",
            *(_tabular(part) for part in sheet.page_wide()),
            rf"{{\scriptsize\noindent {notes}\par}}",
            "\\endgroup\n",
        ]
    )


def _tabular(sheet: Sheet) -> str:
    lines = [rf"\sbox0{{\begin{{tabular}}{{l{'c' * len(sheet.headings)}}}", r"\toprule"]
    spans = sheet.spans()
    if any(span for span, _ in spans):
        lines += [
            _line("", *(rf"\multicolumn{{{len(own)}}}{{c}}{{{_escape(span)}}}" for span, own in spans)),
            " ".join(rf"\cmidrule(lr){{{own[0] + 2}-{own[-1] + 2}}}" for span, own in spans if span),
        ]
    lines += [
        _line(_escape(sheet.corner), *(_escape(heading.label) for heading in sheet.headings)),
        r"\midrule",
        *(_line(_escape(name), *map(_cell, cells)) for name, cells in sheet.lines),
        r"\bottomrule",
        r"\end{tabular}}",
        _FIT,
    ]
    return "\n".join(lines)


def _line(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell) -> str:
    spread = rf"{{\scriptsize\,$\pm$\,{cell.spread}}}" if cell.spread else ""
    # A star takes no room, so that the digits of a column stay in line.
    return _escape(cell.value) + spread + _escape(cell.mark).replace("{*}", r"\rlap{*}")


def _escape(text: str) -> str:
    return text.replace("--", "-\0-").translate(_ESCAPES).replace("\0", "{}")
