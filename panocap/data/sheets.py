"""Text files and spreadsheets, read as people really save them."""

import codecs
import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from panocap.runtime.errors import PanocapError

Sheet = list[tuple[int, list[str]]]  # Rows, each with the number that an editor shows for it.

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# What other scripts, and Mac Roman, look like when they are read as Windows-1252.
_GARBLED = re.compile(r"[^\x00-\x7f]{4}|[ŽžŠšˆ‡‰ƒ˜†Ÿ¤¦¨¬¯¸\ufffd]|[a-z][À-Þ]|Ã[\x80-\xbf]")  # noqa: RUF001

csv.field_size_limit(2**31 - 1)  # An over-long caption is reported with its row instead.


def read_text(path: Path) -> str:
    content = path.read_bytes()
    encoding = next((name for mark, name in _MARKS.items() if content.startswith(mark)), "utf-8")
    if encoding == "utf-8" and content[:40].count(0) >= 10:
        encoding = "utf-16-le" if content[0] else "utf-16-be"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")
        if garbled := _GARBLED.search(text):
            line = text.count("\n", 0, garbled.start()) + 1
            raise PanocapError(
                f"{path}, line {line}: the encoding is neither UTF-8 nor Western Windows. "
                "Save the file as UTF-8 (in Excel: CSV UTF-8)."
            ) from None
    return re.sub(r"\r+\n?", "\n", text.replace("\ufeff", "")).rstrip("\x1a\0")


def delimited(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows of CSV text. In tab-separated text, quotes may well be just quotes."""

    def rows(**options: object) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, **options)  # type: ignore[arg-type]
        line = 1
        for row in reader:
            yield line, row
            line = reader.line_num + 1

    if delimiter != "\t":
        return rows(skipinitialspace=True)
    with suppress(csv.Error):
        quoted = list(rows(strict=True))
        if not any("\n" in cell and "\t" in cell for _, row in quoted for cell in row):
            return iter(quoted)
    return rows(quoting=csv.QUOTE_NONE)


def workbook(path: Path) -> Iterator[tuple[str, Sheet]]:
    """The visible sheets of an xlsx file, by name. Merged cells repeat their value."""
    import openpyxl  # Slow to import, and the Snakefile imports this module.

    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True)
    except (KeyError, OSError, ValueError, SyntaxError, zipfile.BadZipFile):
        raise PanocapError(f"{path} is not a sound xlsx file. Save it as xlsx or CSV.") from None
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        rows = [[as_text(value) for value in row] for row in sheet.iter_rows(values_only=True)]
        for merged in sheet.merged_cells.ranges:
            top, column = merged.min_row - 1, merged.min_col - 1
            for row in rows[top + 1 : merged.max_row]:
                row[column] = rows[top][column]
        yield sheet.title, list(enumerate(rows, 1))


def as_text(value: object) -> str:
    """A cell as it is shown: a photo numbered 7 is not 7.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)
