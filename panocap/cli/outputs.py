"""Where `panocap caption` keeps an archive's captions. A user's own file is left alone."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import Timeout

from panocap.api import PanocapError, Result
from panocap.cli.ledger import Ledger, Settings, stamp_of
from panocap.data.user_images import load
from panocap.io.files import naming, replacing
from panocap.runtime.locks import lock, unless_held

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


@contextmanager
def only_writer(path: Path) -> Iterator[None]:
    """Two runs on one file would each drop the other's rows."""
    target = path.resolve()
    hidden = target.with_name(f".{target.name}")
    with ExitStack() as stack:
        try:
            with naming(path, Path(lock(hidden).lock_file)):
                stack.enter_context(unless_held(hidden))
        except Timeout:
            raise PanocapError(
                f"Another run is writing {path}. Wait for it or stop it, or give another name."
            ) from None
        yield


class Output:
    """A CSV or JSON Lines file that grows by a row at a time, so that a kill loses at most one.

    Its relative paths all start at the working folder of its first run.
    """

    def __init__(
        self, path: Path, resume: bool, as_line: Callable[[Result], str], settings: Settings
    ) -> None:
        self.path, self._as_line, self._is_csv = path, as_line, path.suffix.lower() == ".csv"
        content = path.read_bytes() if path.exists() else b""
        if content and not resume:
            raise PanocapError(
                f"{path} exists already. Add --resume to go on with it, or give another name."
            )
        try:
            # A kill may have cut a character in two.
            lines = io.StringIO(content.decode("utf-8-sig", "surrogateescape"), newline="")
            rows = list((_csv_rows if self._is_csv else _json_rows)(lines))
        except (ValueError, csv.Error):
            raise PanocapError(
                f"{path} is not as `panocap caption --output` writes it, so --resume leaves it "
                "alone. Give another name."
            ) from None
        self._target = path.resolve()
        ledger = self._target.with_name(f".{self._target.name}.resume")
        if not rows:  # The ledger is then of a file that the user has deleted.
            ledger.unlink(missing_ok=True)
        self._ledger = Ledger(ledger, settings)
        self._ledger.folder = self._ledger.folder or _relative(Path.cwd(), self._target.parent)
        self._folder = (self._target.parent / self._ledger.folder).resolve()
        self._old_rows = [(place_of(self._folder / row.path), row) for row in rows]
        self._rows = dict(self._old_rows)
        self._moved: set[str] = set()
        self._is_begun = False
        for row in rows:
            captioned = self._ledger.get(_key(row.path))
            if captioned and captioned.caption:  # Nobody knows the settings of 0.1's rows.
                self._ledger.check_settings(captioned, path, "give --output another name")

    def has(self, photo: str) -> bool:
        return place_of(photo) in self._rows or photo in self._moved

    def error_of(self, photo: str) -> str:
        return row.error if (row := self._rows.get(place_of(photo))) else ""

    def review(self, photo: str) -> None:
        """Forget the row of a photo that has changed, or that failed and can be read by now."""
        row = self._rows.get(place_of(photo))
        if row is None:
            # An archive that was moved, or mounted elsewhere, still has its rows.
            namesake = self._rows.get(place_of(self._folder / photo))
            captioned = namesake and self._ledger.get(_key(namesake.path))
            if captioned and not (self._folder / photo).exists() and captioned.is_same(photo):
                self._moved.add(photo)
        elif row.error:
            if not isinstance(load(photo)[1], PanocapError):
                del self._rows[place_of(photo)]
        elif not (captioned := self._ledger.get(_key(row.path))):
            # panocap 0.1 kept no ledger. Its rows are taken on trust, and watched from here on.
            self._ledger.add(_key(row.path), photo, stamp_of(photo), None)
        elif stamp_of(photo) and not captioned.is_same(photo):  # A deleted photo keeps its row.
            del self._rows[place_of(photo)]

    def add(self, result: Result, stamp: str) -> None:
        if not self._is_begun:  # Only now, so that a run that cannot start loses no row.
            kept = (row.text for place, row in self._old_rows if place in self._rows)
            text = _HEADER * self._is_csv + "".join(row.rstrip("\r\n") + "\n" for row in kept)
            with naming(self.path, self._target), replacing(self._target) as partial:
                partial.write_bytes(text.encode(errors="surrogateescape"))
            self._is_begun = True
        name = photo = str(result.path)
        if self.has(photo):
            return
        if place_of(self._folder / photo) != place_of(photo):
            name = _relative(photo, self._folder)
        line = (_as_csv if self._is_csv else self._as_line)(replace(result, path=name))
        with naming(self.path, self._ledger.path), self.path.open("ab") as file:
            if not result.error:
                self._ledger.add(_key(name), photo, stamp, result.caption)
            file.write(_encoded(f"{line}\n"))
        self._rows[place_of(photo)] = _Row("", name, result.error or "")


def _key(name: str) -> str:
    """The same for a photo's name and for the cell that holds it."""
    return _encoded(os.path.normpath(name)).decode()


def _relative(path: str | Path, start: Path) -> str:
    try:
        return os.path.relpath(path, start)
    except ValueError:  # Windows has no path from one drive to another.
        return str(Path(path).absolute())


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
    """All but a torn last line. Raises ValueError for a file of another kind."""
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
