"""Rows of cells as CSV, Markdown, LaTeX, and for the terminal. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from panocap.io.files import write_text
from panocap.io.formats import Json

_NUMBER = re.compile(r"-?[\d.]+(e-?\d+)?")
_GUARD = re.compile(r"\A'(?=[-=+@\t\r])")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "±": r"$\pm$",
}


def write_table(path: Path, rows: Sequence[Json], columns: Sequence[str] = ()) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns or rows[0])
    writer.writerows(map(_as_text, row.values()) for row in rows)
    write_text(path, text.getvalue())


def read_table(path: Path) -> list[Json]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [{key: _GUARD.sub("", cell) for key, cell in row.items()} for row in rows]


def _as_text(cell: object) -> object:
    """Keep a spreadsheet from taking a method's name for a formula."""
    return f"'{cell}" if _GUARD.match(f"'{cell}") and not _NUMBER.fullmatch(str(cell)) else cell


def aligned(rows: Sequence[Json]) -> str:
    """The rows under their keys, with numbers to the right."""
    columns = []
    for key, numeric in zip(rows[0], numeric_columns(rows), strict=True):
        cells = [key, *(str(row[key]) for row in rows)]
        width = max(map(len, cells))
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def markdown(rows: Sequence[Json]) -> str:
    header, *body = (
        [re.sub(r"([\\|`*_<>\[\]&$~])", r"\\\1", cell) for cell in line] for line in _lines(rows)
    )
    rule = ["--:" if numeric else "---" for numeric in numeric_columns(rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *body))


def latex(rows: Sequence[Json]) -> str:
    """A tabular for the booktabs package."""
    header, *body = (
        " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in line) + r" \\"
        for line in _lines(rows)
    )
    columns = "".join("r" if numeric else "l" for numeric in numeric_columns(rows))
    lines = [r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *lines, "\\end{tabular}\n"])


def numeric_columns(rows: Sequence[Json]) -> list[bool]:
    return [all(_NUMBER.match(str(row[key]) or "0") for row in rows) for key in rows[0]]


def _lines(rows: Sequence[Json]) -> list[list[str]]:
    lines = (rows[0], *(row.values() for row in rows))
    return [[" ".join(str(cell).split()) for cell in line] for line in lines]
