"""Where `panocap caption` keeps an archive's captions. Nothing that was there is overwritten."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from panocap.api import PanocapError, Result
from panocap.data.finder import is_photo
from panocap.io.files import replacing, write_text

_HEADER = "path,caption,error\n"
_FORMULA = re.compile(r"^(?=[-=+@\t\r])")  # A spreadsheet would compute such a cell.


def place_of(path: str | Path) -> bytes:
    """The same for a relative and an absolute path, and for a name that had to be escaped."""
    return _encoded(os.path.abspath(path))  # noqa: PTH100 (two links to a photo are two photos)


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # A file name need not be valid text.


class _Row(NamedTuple):
    text: str  # As it stands in the file.
    path: str
    error: str


class Output:
    """A CSV or JSON Lines file that grows by a row at a time, so that a kill loses at most one."""

    def __init__(self, path: Path, resume: bool, as_line: Callable[[Result], str]) -> None:
        self.path, self._as_line, self._is_csv = path, as_line, path.suffix.lower() == ".csv"
        if path.suffix.lower() not in (".csv", ".jsonl", ".ndjson"):
            raise PanocapError(f"--output cannot write {path}. Name a .csv or a .jsonl file.")
        content = path.read_bytes() if path.exists() else b""
        if content and not resume:
            raise PanocapError(
                f"{path} exists already. Add --resume to go on with it, or give another name."
            )
        try:
            # A kill may have cut a character in two.
            lines = io.StringIO(content.decode("utf-8-sig", "surrogateescape"), newline="")
            self._rows = list((_csv_rows if self._is_csv else _json_rows)(lines))
        except (ValueError, csv.Error):
            raise PanocapError(
                f"{path} is not as `panocap caption --output` writes it, so --resume leaves it "
                "alone. Give another name."
            ) from None
        self._errors = {place_of(row.path): row.error for row in self._rows}
        self._is_begun = False

    def has(self, photo: str) -> bool:
        return place_of(photo) in self._errors

    def error_of(self, photo: str) -> str:
        return self._errors.get(place_of(photo), "")

    def failures(self, photos: Iterable[str]) -> int:
        return sum(bool(self.error_of(photo)) for photo in photos)

    def forget(self, photos: Iterable[str]) -> None:
        for photo in photos:
            del self._errors[place_of(photo)]

    def add(self, result: Result) -> None:
        if not self._is_begun:  # Only now, so that a run that cannot start changes nothing.
            kept = [row.text.rstrip("\r\n") + "\n" for row in self._rows if self.has(row.path)]
            with replacing(self.path.resolve()) as partial:
                text = _HEADER * self._is_csv + "".join(kept)
                partial.write_bytes(text.encode(errors="surrogateescape"))
            self._is_begun = True
        if not self.has(str(result.path)):
            with self.path.open("ab") as file:
                file.write(_encoded(f"{(_as_csv if self._is_csv else self._as_line)(result)}\n"))
            self._errors[place_of(str(result.path))] = result.error or ""


def _as_csv(result: Result) -> str:
    texts = (_FORMULA.sub("'", text or "") for text in (result.caption, result.error))
    csv.writer(line := io.StringIO()).writerow([_FORMULA.sub("./", str(result.path)), *texts])
    return line.getvalue().removesuffix("\r\n")


def _csv_rows(file: io.StringIO) -> Iterator[_Row]:
    """All but a torn last row. Raises ValueError for a file of another kind."""
    header, lines = file.readline(), file.readlines()
    if header and header.rstrip() != _HEADER.rstrip():
        raise ValueError
    reader, start = csv.reader(lines), 0
    for cells in reader:
        text, start = "".join(lines[start : reader.line_num]), reader.line_num
        is_ended = text.endswith("\n") and text.count('"') % 2 == 0  # A name may hold a newline.
        if len(cells) == 3 and (cells[1] or is_ended):
            yield _Row(text, cells[0], cells[2])
        elif len(cells) > 3 or (cells and is_ended):
            raise ValueError


def _json_rows(file: io.StringIO) -> Iterator[_Row]:
    """Likewise."""
    for line in filter(str.strip, file):
        try:
            record = json.loads(line)
        except ValueError:
            if not line.endswith("\n") and '{"path": "'.startswith(line[:10]):
                return
            raise
        match record:
            case {"path": str(path), "error": str(error)}:
                yield _Row(line, path, error)
            case {"path": str(path), "caption": str()}:
                yield _Row(line, path, "")
            case _:
                raise ValueError


class Sidecars:
    """`dog.txt` beside `dog.jpg`. Where there is a `dog.png` too, it is `dog.jpg.txt`."""

    def __init__(self) -> None:
        self.kept: list[Path] = []  # Those that were there, and say something else.
        self._stems = lru_cache(maxsize=64)(_stems)

    def _beside(self, photo: str) -> Path:
        path = Path(photo)
        is_alone = is_photo(path.name) and self._stems(path.parent)[path.stem.lower()] == 1
        return path.with_suffix(".txt") if is_alone else Path(f"{path}.txt")

    def has(self, photo: str) -> bool:
        return os.path.lexists(self._beside(photo))

    def add(self, result: Result) -> None:
        if result.error:
            return
        path, text = self._beside(str(result.path)), f"{result.caption}\n"
        if not os.path.lexists(path):
            write_text(path, text)
        elif not path.is_file() or path.read_bytes() != text.encode():
            self.kept.append(path)


def _stems(folder: Path) -> Counter[str]:
    return Counter(path.stem.lower() for path in folder.glob("*") if is_photo(path.name))
