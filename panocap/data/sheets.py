"""Delimited text and workbooks as tables, read as people really save them."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from panocap.data.columns import MAX_COLUMNS, Table, as_text, caption_columns, photo_columns
from panocap.data.finder import PHOTO, Finder, is_photo
from panocap.io.text import decode_text
from panocap.runtime.errors import PanocapError

Row = tuple[int, list[str]]  # The number that an editor shows for it, and its cells.
MAX_UNPACKED_BYTES = 500_000_000
_ROWS_ABOVE_HEADER = 30
_DELIMITERS = "\t;,|"
# A photo's name without its extension, told from a word by having a digit.
_STEM = r"(?=[^\s,;|]*\d)[^\s,;|]+"
_NAME_AND_CAPTION = re.compile(rf"([^,;|\t]{{1,300}}?{PHOTO}(?:\S*#\d+)?|{_STEM}):?\s+(.*)", re.I)

csv.field_size_limit(2**31 - 1)  # An over-long caption is reported with its row instead.


def clean_text(content: bytes, path: Path) -> str:
    """With one kind of line ending, and without the marks that Windows, DOS and terminals add."""
    text = re.sub(r"\ufeff|\x1b\[[\d;]*m", "", decode_text(content, path))
    return re.sub(r"\r+\n?", "\n", text).rstrip("\x1a\0")


def text_tables(text: str, chosen: Collection[str], finder: Finder | None) -> list[Table]:
    """`chosen` has the names of columns that the user asked for, which mark the header too."""
    # A Flickr token file is a table without a header. Some copies have a space for the tab.
    text = re.sub(rf"(?im)^([^,;\t\n]{{1,300}}{PHOTO}\S{{0,9}}#\d+) +(?![ \t])", "\\1\t", text)
    starts = {d: list(islice(_rows(text[:100_000], d), _ROWS_ABOVE_HEADER)) for d in _DELIMITERS}
    for find_header in (_named_header, _header_above_photos):
        for delimiter, start in starts.items():
            if header := find_header(start, chosen):
                return [_table(list(_rows(text, delimiter)), header, "line", delimiter)]
    if table := _spaced(text, "1" in chosen, finder):
        return [table]
    delimiter = max(_DELIMITERS, key=lambda d: sum(len(cells) > 1 for _, cells in starts[d]))
    header = _first_row(starts[delimiter])
    return [_table(list(_rows(text, delimiter)), header, "line", delimiter)] if header else []


def _spaced(text: str, asked: bool, finder: Finder | None) -> Table | None:
    """Lines of a photo's name, a space and a caption, if most are so."""

    def cells(line: str) -> list[str]:
        if match := _NAME_AND_CAPTION.fullmatch(line):
            return list(match.groups())
        words = line.split(maxsplit=1)
        known = (finder and finder.fits(words[0])) or (asked and not re.search("[,;|]", words[0]))
        return words if known or len(words) == 1 else ["", line]

    lines = enumerate(map(str.strip, text.split("\n")), 1)
    rows = [(number, cells(line)) for number, line in lines if line]
    whole = [number for number, row in rows if len(_filled(row)) == 2]
    if len(whole) <= len(rows) / 2:
        return None
    table = _table([row for row in rows if row[0] >= whole[0]], (0, ["1", "2"]), "line", "\t")
    table.left_out += [("a title", f"line {number}") for number, _ in rows if number < whole[0]]
    return table


def workbook_tables(path: Path, chosen: Collection[str]) -> Iterator[Table]:
    for name, rows in _sheets(path):
        start = rows[:_ROWS_ABOVE_HEADER]
        header = _named_header(start, chosen) or _header_above_photos(start) or _first_row(start)
        table = _table(rows, header or (0, []), f"sheet {name}, row")
        table.name = name
        yield table


def _filled(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _named_header(rows: list[Row], chosen: Collection[str]) -> Row | None:
    for number, cells in rows:
        names = _filled(cells)[: MAX_COLUMNS + 1]
        asked = any(name in chosen and not name.isdecimal() for name in names)
        known = photo_columns(names) and caption_columns(names)
        if len(names) > 1 and (asked or known) and not any(map(is_photo, names)):
            return number, cells
    return None


def _header_above_photos(rows: list[Row], _: object = None) -> Row | None:
    """The row above the first that names a photo. With none there, the columns get numbers."""
    above: Row = (0, [])
    for number, cells in rows:
        filled = _filled(cells)
        photos = [cell for cell in filled if is_photo(cell) and not re.search("[,;|\t]", cell)]
        if len(filled) > 1 and (photos or re.fullmatch(_STEM, filled[0])):
            if len(_filled(above[1])) > 1 and len(above[1]) >= len(filled):
                return above
            return 0, [str(n) if cell.strip() else "" for n, cell in enumerate(cells, 1)]
        if filled:
            above = number, cells
    return None


def _first_row(rows: list[Row]) -> Row | None:
    return next((row for row in rows if len(_filled(row[1])) > 1), None)


def _table(rows: list[Row], header: Row, unit: str, delimiter: str = "") -> Table:
    top, names = header
    width = max((n for n, name in enumerate(names, 1) if name.strip()), default=0)
    if width > MAX_COLUMNS:
        raise PanocapError(f"it has over {MAX_COLUMNS:,} columns. Keep only those you need.")
    # If the one caption column is the last, delimiters without quotes can only belong to it.
    open_ended = delimiter in (",", ";", "|") and width == len(names) and _ends_in_caption(header)
    kept: dict[str, list[str | None]] = {}
    problems = []
    for number, cells in rows:
        if number <= top or cells == names or not _filled(cells):
            continue
        if not top and not kept and len(_filled(cells)) == 1 and not is_photo(cells[0]):
            continue  # A title.
        if open_ended and any(cells[width:]) and not is_photo(cells[-1]):
            cells = [*cells[: width - 1], f"{delimiter} ".join(cells[width - 1 :])]
        if fault := delimiter and _bad_quoting(cells, width, delimiter):
            problems.append(f"{unit} {number}: {fault}")
        else:
            lacking = [None if delimiter else ""] * (width - len(cells))
            kept[f"{unit} {number}"] = [*cells[:width], *lacking]
    frame = pd.DataFrame(list(kept.values()), list(kept), _unique(names[:width]), dtype=object)
    return Table(frame, "text" if delimiter else "xlsx", headed=top > 0, problems=problems)


def _ends_in_caption(header: Row) -> bool:
    top, names = header
    if not top:
        return len(_filled(names)) == 2
    return caption_columns(names) == names[-1:] or (len(names) == 2 and not caption_columns(names))


def _unique(names: list[str]) -> list[str]:
    """Repeated names are numbered as pandas numbers them."""
    seen: Counter[str] = Counter()
    unique = []
    for number, name in enumerate(names, 1):
        name = first = name.strip() or f"column {number}"
        while seen[name]:
            name = f"{first}.{seen[first]}"
            seen[first] += 1
        seen[name] += 1
        unique.append(name)
    return unique


def _bad_quoting(cells: list[str], width: int, delimiter: str) -> str:
    if any("\n" in cell for cell in cells):
        mark = re.escape(delimiter)
        next_row = rf"{PHOTO}(#\d+)?\"?{mark}|^{_STEM}{mark}(?!\s|\d{{3}})"
        lines = [line for cell in cells for line in cell.split("\n")[1:]]
        if any(re.search(next_row, line, re.I) for line in lines) or cells[-1].endswith("\n\0"):
            return "a quote opens here and is not closed, so it swallows the next lines"
    if _filled(cells[width:]):
        return f"it has more cells than the header; put quotes around a caption with {delimiter!r}"
    return ""


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows of CSV text. In tab-separated text, quotes may well be just quotes."""

    def rows(text: str, **options: object) -> Iterator[Row]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, **options)  # type: ignore[arg-type]
        line = 1
        for row in reader:
            if row != ["\0"]:
                yield line, row
            line = reader.line_num + 1

    if delimiter != "\t":
        # A last line of our own shows up inside a cell if a quote is still open at the end.
        return rows(text + "\n\0", skipinitialspace=True)
    with suppress(csv.Error):
        quoted = list(rows(text, strict=True))
        if not any("\n" in cell and "\t" in cell for _, row in quoted for cell in row):
            return iter(quoted)
    return rows(text, quoting=csv.QUOTE_NONE)


def _sheets(path: Path) -> Iterator[tuple[str, list[Row]]]:
    """The visible sheets, with the rows and columns that hold anything. Merged cells repeat."""
    for name, values, merged in _cells(path):
        for area in merged:
            value = values.get(area.min_row, {}).get(area.min_col, "")
            for number in range(area.min_row + 1, area.max_row + 1) if value else ():
                if number in values:
                    values[number][area.min_col] = value
        used = sorted({column for row in values.values() for column in row})
        if len(used) > MAX_COLUMNS:
            raise PanocapError(f"it has over {MAX_COLUMNS:,} columns. Keep only those you need.")
        yield name, [(n, [row.get(column, "") for column in used]) for n, row in values.items()]


def _cells(path: Path) -> Iterator[tuple[str, dict[int, dict[int, str]], list]]:
    """openpyxl's worksheets fill in every cell of the used range, and its parser does not."""
    import openpyxl  # Slow to import, and most files are not workbooks.
    from openpyxl.worksheet._reader import WorkSheetParser

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist() if ".xml" in part.filename)
        if size > MAX_UNPACKED_BYTES:
            raise PanocapError(f"it unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB. Save as CSV.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, keep_links=False)
            sheets = []
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                parser = WorkSheetParser(sheet._get_source(), sheet._shared_strings, data_only=True)
                values = {
                    number: row
                    for number, cells in parser.parse()
                    if (row := {c["column"]: text for c in cells if (text := as_text(c["value"]))})
                }
                merged = parser.merged_cells.mergeCell if parser.merged_cells else []
                sheets.append((sheet.title, values, merged))
    except PanocapError:
        raise
    except Exception:  # What zipfile, zlib and openpyxl raise on damage has no common class.
        raise PanocapError("it is not a sound xlsx file. Save it as xlsx or CSV.") from None
    return iter(sheets)
