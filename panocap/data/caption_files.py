"""Users' captions files, in any of the usual formats, as one kind of row."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from panocap.data.sheets import Sheet, as_text, delimited, read_text, workbook
from panocap.runtime.errors import PanocapError, some

MAX_FILE_BYTES = 2_000_000_000
# Column names without case, spaces or punctuation. Earlier ones win.
_IMAGE = (
    *("(image|img|photo|picture)?(filename|file)", "(image|img|photo|picture)(name|path)"),
    *("(image|img|photo|picture)s?", "(file)?path", "(image|img|photo)id", "name", "id"),
)
_CAPTION = tuple(
    rf"(image|photo)?{name}s?(text)?\d*"
    for name in ("caption", "sentence", "description", "text", "comment", "reference", "raw", "alt")
)
_SPLIT = ("(data|dataset)?split", "(sub)?set", "partition")
_PHOTO = r"\.(?:jpe?g|png|webp|heic|heif|avif|gif|bmp|tiff?)"
# Comments above the data, and a code fence around it.
_NOT_DATA = re.compile(r"\A(?:(?:```\w*|(?://|#) [^,;\t\n]*)\n)+|^```\s*\Z", re.M)
_ROWS_ABOVE_HEADER = 30


@dataclass(frozen=True)
class Row:
    place: str  # Such as "row 5", for messages.
    image: str
    captions: Sequence[Any] = ()
    split: str = ""
    id: int | str | None = None  # Where the format has ids besides file names.
    fault: str = ""


def read_rows(path: Path) -> list[Row]:
    """The format is told from the content, whatever the file is called."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PanocapError(f"{path} is over 2 GB. Is it the captions file?")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"\xd0\xcf\x11\xe0":
        raise PanocapError(f"{path} is an old or encrypted Excel file. Save it as xlsx or CSV.")
    if start == b"PK\x03\x04":
        sheets = ((f"sheet {name}, row", sheet) for name, sheet in workbook(path))
        rows = [row for unit, sheet in sheets for row in _table(sheet, unit)]
    else:
        text = _NOT_DATA.sub(lambda found: "\n" * found[0].count("\n"), read_text(path))
        rows = list(_json(text, path) if re.match(r"\s*(\{|\[\s*[\[{\]])", text) else _plain(text))
    if not rows:
        raise PanocapError(
            f"{path} has no rows of photos and captions. It needs a column named image with each "
            "photo's file name, one named caption, and rows below them. See docs/own-data.md."
        )
    return rows


def _plain(text: str) -> Iterable[Row]:
    # A Flickr token file is a table without a header. Some copies have a space for the tab.
    text = re.sub(rf"(?im)^([^,;\t\n]+{_PHOTO}\S*#\d+) +(?![ \t])", "\\1\t", text)
    for find_header in (_header, _implied_header):
        for delimiter in "\t;,|":
            if find_header(list(islice(delimited(text[:100_000], delimiter), _ROWS_ABOVE_HEADER))):
                return _table(list(delimited(text, delimiter)), "line", delimiter)
    return []


def _columns(names: Sequence[str], patterns: Sequence[str]) -> list[int]:
    plain = [re.sub(r"\(.*?\)|[\W_]", "", name.lower()) for name in names]
    found = ([i for i, name in enumerate(plain) if re.fullmatch(p, name)] for p in patterns)
    return next(filter(None, found), [])


def _header(sheet: Sheet) -> tuple[int, list[str]] | None:
    rows = sheet[:_ROWS_ABOVE_HEADER]
    return next(
        (row for row in rows if _columns(row[1], _IMAGE) and _columns(row[1], _CAPTION)), None
    )


def _implied_header(sheet: Sheet) -> tuple[int, list[str]] | None:
    """A table without a header is understood only if it is just photos and captions."""

    def name(cell: str) -> str:
        is_photo = re.fullmatch(rf"[^,;|\t]+{_PHOTO}(#\d+)?", cell, re.I)
        return "image" if is_photo else cell and "caption"

    for number, cells in sheet[:_ROWS_ABOVE_HEADER]:
        if any(re.search(_PHOTO, cell, re.I) for cell in cells):
            names = [name(cell.strip()) for cell in cells]
            fits = sorted(filter(None, names)) == ["caption", "image"]
            return (number - 1, names) if fits else None
    return None


def _table(sheet: Sheet, unit: str, delimiter: str = "") -> Iterator[Row]:
    header = _header(sheet) or _implied_header(sheet)
    if header is None:
        return
    top, names = header
    image, texts, split = (_columns(names, kind) for kind in (_IMAGE, _CAPTION, _SPLIT))
    width = max(column for column, name in enumerate(names, 1) if name.strip())
    # If the one caption column is the last, delimiters without quotes can only belong to it.
    open_ended = texts == [len(names) - 1] and delimiter in (",", ";", "|")
    for number, cells in sheet:
        if number <= top or cells == names or not any(cell.strip() for cell in cells):
            continue
        if open_ended and any(cells[width:]):
            cells = [*cells[: width - 1], f"{delimiter} ".join(cells[width - 1 :])]
        cells = [*cells, *[""] * width]
        name = re.sub(r"#\d+\s*$", "", cells[image[0]])
        captions = [text for column in texts for text in _listed(cells[column])]
        fault = _bad_quoting(cells, width, delimiter) if delimiter else ""
        yield Row(f"{unit} {number}", name, captions, cells[split[0]] if split else "", fault=fault)


def _bad_quoting(cells: list[str], width: int, delimiter: str) -> str:
    next_row = rf"\n.*{_PHOTO}\"?{re.escape(delimiter)}"
    if any("\n" in cell and re.search(next_row, cell, re.I) for cell in cells):
        return "a quote opens here and is not closed, so it swallows the next lines"
    if any(cell.strip() for cell in cells[width:]):
        return f"it has more cells than the header; put quotes around a caption with {delimiter!r}"
    return ""


def _listed(cell: str) -> list[str]:
    """pandas and Hugging Face write a photo's captions into one cell as a list."""
    if re.fullmatch(r"""\[\s*["'].*["']\s*\]""", cell.strip(), re.S) and len(cell) < 100_000:
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(ast.literal_eval(cell.strip()))
        except (ValueError, SyntaxError, TypeError):
            pass
    return [cell]


def _json(text: str, path: Path) -> Iterable[Row]:
    try:
        content = json.loads(text, strict=False)
    except ValueError as error:
        first = text.strip().partition("\n")[0].strip()
        if first.startswith("{") and first.endswith("}"):
            return _json_lines(text)
        raise PanocapError(f"{path} is not valid JSON ({error}). Repair it.") from None
    try:
        return list(_document(content))
    except (KeyError, TypeError, AttributeError) as error:
        raise PanocapError(
            f"{path} is not in COCO's or Karpathy's format ({type(error).__name__}: {error}). "
            "See docs/own-data.md."
        ) from None


def _json_lines(text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                yield _record(json.loads(line, strict=False), f"line {number}")
        except ValueError as error:
            yield Row(f"line {number}", "", fault=f"it is not valid JSON ({error})")


def _document(content: Any) -> Iterator[Row]:
    if isinstance(content, list):
        yield from (_record(item, f"entry {number}") for number, item in enumerate(content, 1))
    elif "annotations" in content:  # COCO
        images = {as_text(image["id"]): image for image in content["images"]}
        for number, annotation in enumerate(content["annotations"], 1):
            place, id = f"annotation {number}", as_text(annotation["image_id"])
            if image := images.get(id):
                split = as_text(image.get("split"))
                yield Row(place, image["file_name"], [annotation["caption"]], split, image["id"])
            else:
                yield Row(place, "", fault=f"`images` has no image {id}")
    elif "images" in content:  # Karpathy
        for number, image in enumerate(content["images"], 1):
            captions = [sentence["raw"] for sentence in image["sentences"]]
            file = "/".join(filter(None, (image.get("filepath"), image["filename"])))
            yield Row(
                f"image {number}", file, captions, as_text(image.get("split")), image.get("cocoid")
            )
    elif all(re.search(f"{_PHOTO}$", key, re.I) for key in content):  # {file name: captions}
        yield from (_record({"image": k, "caption": v}, f"entry {k}") for k, v in content.items())
    else:
        yield _record(content, "line 1")


def _record(item: Any, place: str) -> Row:
    keys, values = (list(item), list(item.values())) if isinstance(item, dict) else ([], [])
    image, texts, split = (_columns(keys, kind) for kind in (_IMAGE, _CAPTION, _SPLIT))
    if not image or not texts:
        return Row(
            place, "", fault=f"it needs the keys image and caption, and has {some(keys) or 'none'}"
        )
    captions = [
        text for i in texts for text in (values[i] if isinstance(values[i], list) else [values[i]])
    ]
    return Row(
        place, as_text(values[image[0]]), captions, as_text(values[split[0]]) if split else ""
    )
