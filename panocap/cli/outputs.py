"""Where `panocap caption` keeps an archive's captions. A user's own file is left alone."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import Timeout

from panocap.api import PanocapError, Result
from panocap.cli.ledger import Ledger, Settings, stamp_of
from panocap.data.user_images import load
from panocap.io.containers import is_at_hand
from panocap.io.files import naming, replacing
from panocap.runtime.locks import lock, unless_held

_FORMULA = re.compile(r"^(?=[-=+@\t\r])")  # A spreadsheet would compute such a cell.


def place_of(path: str | Path) -> bytes:
    """The same for a relative and an absolute path, and for a name that had to be escaped."""
    return _encoded(os.path.abspath(path))  # noqa: PTH100 (two links to a photo are two photos)


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # A file name need not be valid text.


class _Row(NamedTuple):
    text: str  # As it stands in the file.
    path: str
    caption: str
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
    """A CSV or JSON Lines file that grows by a photo at a time, so that a kill loses at most one.

    Its relative paths all start at the working folder of its first run. A CSV has the `extra`
    columns after path, caption and error. `given` has each photo's captions, if they are checked.
    """

    def __init__(
        self,
        path: Path,
        resume: bool,
        as_line: Callable[[Result], str],
        settings: Settings,
        extra: Sequence[str] = (),
        given: Mapping[str, list[str]] | None = None,
    ) -> None:
        self._columns, self._given = ["path", "caption", "error", *extra], given or {}
        self.path, self._as_line, self._is_csv = path, as_line, path.suffix.lower() == ".csv"
        content = path.read_bytes() if path.exists() else b""
        if content and not resume:
            raise PanocapError(
                f"{path} exists already. Add --resume to go on with it, or give another name."
            )
        header = content.decode("utf-8-sig", "replace").partition("\n")[0].rstrip()
        if given is None and header in ("path,caption,error", "path,caption,error,support"):
            self._columns = header.split(",")  # A file keeps the columns that it began with.
        try:
            # A kill may have cut a character in two.
            lines = io.StringIO(content.decode("utf-8-sig", "surrogateescape"), newline="")
            rows = list(_csv_rows(lines, self._columns) if self._is_csv else _json_rows(lines))
        except (ValueError, csv.Error):
            raise PanocapError(
                f"{path} is not as --output writes it with these flags, so --resume leaves it "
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
        self._rows: dict[bytes, list[_Row]] = {}
        for place, row in self._old_rows:
            self._rows.setdefault(place, []).append(row)
        self._moved: set[str] = set()
        self._is_begun = False
        for row in rows:
            captioned = self._ledger.get(_key(row.path))
            if captioned and captioned.caption:  # Nobody knows the settings of 0.1's rows.
                self._ledger.check_settings(captioned, path, "give --output another name")

    def has(self, photo: str) -> bool:
        return place_of(photo) in self._rows or photo in self._moved

    def errors_of(self, photo: str) -> int:
        return sum(bool(row.error) for row in self._rows.get(place_of(photo), []))

    def review(self, photo: str) -> None:
        """Forget the rows of a photo that has changed, or that failed and can be read by now."""
        rows = self._rows.get(place_of(photo))
        if rows and photo in self._given and not self._has_captions(rows, photo):
            del self._rows[place_of(photo)]
        elif not rows:
            # An archive that was moved, or mounted elsewhere, still has its rows.
            namesake = self._rows.get(place_of(self._folder / photo))
            if namesake and (photo not in self._given or self._has_captions(namesake, photo)):
                captioned = self._ledger.get(_key(namesake[0].path))
                if captioned and not is_at_hand(self._folder / photo) and captioned.is_same(photo):
                    self._moved.add(photo)
        elif all(row.error for row in rows):
            if not isinstance(load(photo)[1], PanocapError):
                del self._rows[place_of(photo)]
        elif not (captioned := self._ledger.get(_key(rows[0].path))):
            # panocap 0.1 kept no ledger. Its rows are taken on trust, and watched from here on.
            self._ledger.add(_key(rows[0].path), photo, stamp_of(photo), None)
        elif stamp_of(photo) and not captioned.is_same(photo):  # A deleted photo keeps its row.
            del self._rows[place_of(photo)]

    def _has_captions(self, rows: list[_Row], photo: str) -> bool:
        texts = self._given[photo]
        wanted = [_encoded(_FORMULA.sub("'", t)).decode() for t in texts] if self._is_csv else texts
        return [row.caption for row in rows] == wanted

    def add(self, results: list[Result], stamp: str) -> None:
        """The results of one photo."""
        if not self._is_begun:  # Only now, so that a run that cannot start loses no row.
            kept = (row.text for place, row in self._old_rows if place in self._rows)
            rows = [",".join(self._columns)] * self._is_csv + [row.rstrip("\r\n") for row in kept]
            text = "".join(f"{row}\n" for row in rows)
            with naming(self.path, self._target), replacing(self._target) as partial:
                partial.write_bytes(text.encode(errors="surrogateescape"))
            self._is_begun = True
        name = photo = str(results[0].path)
        if self.has(photo):
            return
        if place_of(self._folder / photo) != place_of(photo):
            name = _relative(photo, self._folder)
        as_line = self._as_csv if self._is_csv else self._as_line
        lines = "".join(f"{as_line(replace(result, path=name))}\n" for result in results)
        with naming(self.path, self._ledger.path), self.path.open("ab") as file:
            if captions := [result.caption for result in results if not result.error]:
                self._ledger.add(_key(name), photo, stamp, captions[0])
            file.write(_encoded(lines))
        self._rows[place_of(photo)] = [_Row("", name, "", result.error or "") for result in results]

    def _as_csv(self, result: Result) -> str:
        absent = "; ".join(phrase.text for phrase in result.phrases if not phrase.regions)
        fields = vars(result) | {"absent": absent}
        texts = ("" if fields[name] is None else str(fields[name]) for name in self._columns[1:])
        cells = [_FORMULA.sub("./", str(result.path)), *(_FORMULA.sub("'", text) for text in texts)]
        csv.writer(line := io.StringIO()).writerow(cells)
        return line.getvalue().removesuffix("\r\n")


def _key(name: str) -> str:
    """The same for a photo's name and for the cell that holds it."""
    return _encoded(os.path.normpath(name)).decode()


def _relative(path: str | Path, start: Path) -> str:
    try:
        return os.path.relpath(path, start)
    except ValueError:  # Windows has no path from one drive to another.
        return str(Path(path).absolute())


def _csv_rows(file: io.StringIO, columns: list[str]) -> Iterator[_Row]:
    """All but a torn last row. Raises ValueError for a file of another kind."""
    header, lines = file.readline(), file.readlines()
    if header and header.rstrip() != ",".join(columns):
        raise ValueError
    reader, start = csv.reader(lines), 0
    for cells in reader:
        text, start = "".join(lines[start : reader.line_num]), reader.line_num
        is_ended = text.endswith("\n") and text.count('"') % 2 == 0  # A name may hold a newline.
        # A caption before an empty last cell is whole, though an editor dropped the line break.
        if len(cells) == len(columns) and (is_ended or (len(cells) == 3 and cells[1])):
            yield _Row(text, *cells[:3])
        elif len(cells) > len(columns) or (cells and is_ended):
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
                yield _Row(line, path, record.get("caption", ""), error)
            case {"path": str(path), "caption": str(caption)}:
                yield _Row(line, path, caption, "")
            case _:
                raise ValueError
