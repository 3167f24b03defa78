"""The one reader of users' captions, references and predictions, from a file or a folder."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pandas as pd

from panocap.data.columns import (
    FIELDS,
    SPLIT_WORDS,
    NoCaptionsError,
    Roles,
    Table,
    as_text,
    assign_roles,
    split_in,
    split_word,
)
from panocap.data.finder import Finder, is_photo, path_parts
from panocap.data.folders import folder_rows
from panocap.data.records import FLAGGED, FLAGS, is_set, json_tables
from panocap.data.sheets import clean_text, text_tables, workbook_tables
from panocap.runtime.errors import PanocapError, bullets, some

MAX_FILE_BYTES = 2_000_000_000
MAX_CAPTION_CHARACTERS = 5000
# Comments above the data, and a code fence around it.
_NOT_DATA = re.compile(r"\A(?:(?:```\w*|(?://|#) [^,;\t\n]*)\n)+|^```\s*\Z", re.M)
_MARKER = re.compile(
    r"(?i:<\s*/?(?:start|end|pad|s|[bes]os)\s*>|<\|\w+\|>|\b(?:start|end)seq\b)"
    r"|\[(?:CLS|SEP|PAD|START|END)\]"
)
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|\u200b|\0+$")
_NO_VALUE = re.compile(r"#(?:n/a|[a-z/0_]+[!?])|n/a|nan|null|none|<na>", re.I)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BROKEN_LIST = re.compile(rf"""^\[\s*['"{{].*['"}}]\s*\]$|\[(?:{_QUOTED})[,\s]+['"]""", re.S)
_LIST = re.compile(rf"\[(?:{_QUOTED}|[\s,()]|np\.str_|None|nan|null)*+\]", re.S)


class CaptionReader:
    """Reads files into rows of `FIELDS`, one to a caption, and keeps account of the rest.

    `columns` has the user's choice for a role, with + between several names. Each table takes
    those names that it has, so one choice serves for predictions and references together.
    """

    def __init__(self, columns: Mapping[Any, str] | None = None, finder: Finder | None = None):
        self.columns, self.finder = dict(columns or {}), finder
        self.problems: list[str] = []  # These stop a run.
        self.forms: set[str] = set()  # Those of the tables that were last read.
        self._notes: list[str] = []
        self._left_out: dict[str, list[str]] = defaultdict(list)
        self._seen: dict[str, None] = {}  # The names of all tables' columns.

    def note(self, text: str) -> None:
        self._notes.append(text)

    def leave_out(self, reason: str, place: str) -> None:
        self._left_out[reason].append(place)

    def take_notes(self) -> list[str]:
        """What was decided and what was left out, since the last call."""
        counted = [
            f"{len(places):,} left out ({reason}): {some(places, 10)}"
            for reason, places in self._left_out.items()
        ]
        notes = [*dict.fromkeys(self._notes), *counted]
        self._notes, self._left_out = [], defaultdict(list)
        return notes

    def refuse_problems(self, path: Path) -> None:
        if self.problems:
            raise PanocapError(f"Correct these in {path}:{bullets(self.problems)}")

    def refuse_unknown_columns(self, source: object) -> None:
        for role, choice in self.columns.items():
            names = [choice] if choice in self._seen else choice.split("+")
            if unknown := [name for name in names if name and name.strip() not in self._seen]:
                raise PanocapError(
                    f"There is no column {some(unknown)} in {source}. "
                    f"Choose the {role} from {some(self._seen, 20)}."
                )

    def read(self, path: Path, predicted: bool = False) -> pd.DataFrame:
        """The format is told from the content, whatever the file is called."""
        self.forms = set()
        read_file = partial(self._file, predicted=predicted)
        if path.is_dir():
            rows = folder_rows(path, read_file, self.finder, self.leave_out)
        else:
            rows = read_file(path, "")
        # One name in two folders is two photos.
        shared = rows.groupby("image")["folder"].transform("nunique").gt(1) & rows["folder"].ne("")
        rows.loc[shared, "image"] = rows["folder"][shared] + "/" + rows["image"][shared]
        return self._checked(rows)

    def worded(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows whose captions have words. A prediction may do without."""
        keep = []
        for place, image, caption in rows[["place", "image", "caption"]].to_numpy():
            keep.append(any(map(str.isalnum, caption or "")) and not _NO_VALUE.fullmatch(caption))
            if not keep[-1]:
                reason = "caption without words" if caption else "empty caption"
                self.leave_out(reason, f"{place} ({image})")
        return rows.loc[keep]

    def _file(self, path: Path, prefix: str, predicted: bool) -> pd.DataFrame:
        """Where some tables say which column is the caption, any others are passed over."""
        found, lacking = [], None
        try:
            tables = list(self._tables(path))
            for table in tables:
                self._seen |= dict.fromkeys(table.frame)
                try:
                    found.append((table, self._roles(table, predicted)))
                except NoCaptionsError as error:
                    lacking = lacking or error
        except PanocapError as error:
            raise PanocapError(f"{path}: {error}") from None
        found = [pair for pair in found if not pair[1].guessed] or found
        if not found:
            self.problems += [prefix + problem for table in tables for problem in table.problems]
            if not any(table.problems for table in tables):
                advice = lacking or "it needs the columns image and caption. See docs/own-data.md."
                raise NoCaptionsError(f"{path} has no rows of photos and captions: {advice}")
        for table in tables:
            if len(table.frame) and not any(table is other for other, _ in found):
                self.leave_out("not a table of captions", prefix + table.name)
        # A workbook's only sheet may well be called Test.
        named = len(found) > 1 or any(table.form != "xlsx" for table, _ in found)
        parts = [self._rows(t, roles, prefix, named * split_in(t.name)) for t, roles in found]
        return pd.concat(parts or [pd.DataFrame(columns=FIELDS, dtype=object)], ignore_index=True)

    def _tables(self, path: Path) -> Iterator[Table]:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise PanocapError("it is over 2 GB. Is it the captions file?")
        chosen = {n.strip() for choice in self.columns.values() for n in choice.split("+")}
        content = path.read_bytes()
        if content.startswith(b"\xd0\xcf\x11\xe0"):
            raise PanocapError("it is an old or encrypted Excel file. Save it as xlsx or CSV.")
        if content.startswith(b"PAR1"):
            raise PanocapError("it is a Parquet file. Save it as CSV or JSON Lines.")
        if content.startswith(b"PK\x03\x04"):
            return workbook_tables(path, chosen)
        text = _NOT_DATA.sub(lambda found: "\n" * found[0].count("\n"), clean_text(content, path))
        is_json = re.match(r"\s*+(\{|\[\s*+[\[{\]])", text)
        return iter(json_tables(text) if is_json else text_tables(text, chosen, self.finder))

    def _roles(self, table: Table, predicted: bool) -> Roles:
        if table.frame.empty:
            raise NoCaptionsError("it holds no captions.")
        chosen = {}
        for role, choice in self.columns.items():
            names = [choice] if choice in table.frame else map(str.strip, choice.split("+"))
            if (own := [name for name in names if name in table.frame]) or not choice:
                chosen[role] = own
        roles = assign_roles(table, chosen, self.finder, predicted)
        roles.guessed |= "caption" in self.columns and "caption" not in chosen
        return roles

    def _rows(self, table: Table, roles: Roles, prefix: str, split: str) -> pd.DataFrame:
        frame = self._usable(table, roles, prefix)
        self.forms.add(table.form)
        self._notes += [prefix + note for note in roles.notes]
        self.problems += [prefix + problem for problem in table.problems]
        for reason, place in table.left_out:
            self.leave_out(reason, prefix + place)

        def cells(role: str) -> list[list[Any]]:
            return frame[roles.columns.get(role, [])].to_numpy().tolist()

        def texts(role: str) -> list[str]:
            return [next(filter(None, map(as_text, row)), "") for row in cells(role)]

        # Flickr numbers a photo's captions after its name.
        counter = r"#\d+$" if table.form in ("text", "xlsx") else r"(?<=\.jpg)#\d+$"
        rows = {
            "place": [prefix + place for place in frame.index],
            "image": [re.sub(counter, "", name).strip() for name in texts("image")],
            "folder": ["" if is_photo(name) else name for name in texts("folder")],
            "id": [row[0] if row and as_text(row[0]) else None for row in cells("id")],
            "number": texts("number"),
            "split": [_split(cell) or split for cell in texts("split")],
            "caption": [_captions(row) for row in cells("caption")],
        }
        return pd.DataFrame(rows, dtype=object).explode("caption")

    def _usable(self, table: Table, roles: Roles, prefix: str) -> pd.DataFrame:
        """The table without the rows that it marks as unusable, or whose cells have slipped."""
        frame, caption = table.frame, roles.columns["caption"]
        for flag in (flag for flag in FLAGS if flag in frame):
            flagged = frame[flag].map(is_set).astype(bool)
            table.left_out += [(FLAGGED, place) for place in frame.index[flagged]]
            frame = frame[~flagged]
        if "error" in frame and table.form == "json":  # As `panocap caption --json` writes it.
            failed = frame["error"].notna() & frame[caption].isna().all(axis=1)
            table.left_out += [("an error for a caption", place) for place in frame.index[failed]]
            frame = frame[~failed]
        if table.form == "text" and caption:
            short = frame[frame.iloc[:, -1].isna()]
            later = [name for name in frame.loc[:, caption[0] :] if name not in caption]
            known = {*frame[later].to_numpy().ravel(), *SPLIT_WORDS} - {"", None}
            slipped = short.index[short[caption[0]].isin(known)] if later else short.index[:0]
            table.problems += [f"{place}: it has fewer cells than the header" for place in slipped]
            frame = frame.drop(slipped)
        for name in (name for name in frame if name.lower() in ("lang", "language", "locale")):
            if len(languages := set(map(as_text, frame[name])) - {""}) > 1:
                self.note(f"{prefix}the captions mix the languages {some(sorted(languages))}")
        return frame

    def _checked(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows that are sound, with their captions tidied."""
        captions: list[str | None] = []
        keep, markers = [], []
        for place, image, id, caption in rows[["place", "image", "id", "caption"]].to_numpy():
            caption = None if pd.isna(caption) else caption
            nameless = not image and id is None
            fault = "it names no photo" if nameless else _fault(image, id, caption)
            if nameless and not caption:
                self.leave_out("neither photo nor caption", place)
            elif fault:
                self.problems.append(f"{place}: {fault}")
            elif caption is None:
                captions.append(None)
            else:
                text, count = _MARKER.subn(" ", normalize("NFC", str(caption)))
                markers += _MARKER.findall(caption) if count else []
                captions.append(" ".join(_INVISIBLE.sub("", text).split()))
            keep.append(not fault)
        if markers:
            self.note(f"{len(markers):,} markers are dropped: {some(dict.fromkeys(markers))}")
        self.problems = list(dict.fromkeys(self.problems))
        rows = rows.loc[keep]
        return rows.assign(caption=pd.Series(captions, rows.index, dtype=object))


def _split(cell: str) -> str:
    """`--columns split=image` takes the split from the photo's folders."""
    return split_in("/".join(path_parts(cell)[:-1])) if is_photo(cell) else split_word(cell)


def _captions(cells: list[Any]) -> list[Any]:
    """A row's captions. Spare columns may be blank, but a row with none is to be reported."""
    captions = [caption for cell in cells if as_text(cell) for caption in _listed(cell)]
    return captions or ["" if any(isinstance(cell, str) for cell in cells) else None]


def _listed(cell: Any) -> list[Any]:
    """pandas and NumPy write a photo's captions into one cell, with or without commas."""
    if isinstance(cell, str) and cell.lstrip().startswith("[") and _LIST.fullmatch(cell.strip()):
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(item) for item in re.findall(_QUOTED, cell, re.S)]
    return cell if isinstance(cell, list) else [cell]


def _fault(image: str, id: object, caption: object) -> str:
    if isinstance(id, list) or re.match(r"\[['\"]", image):
        return "it names several photos"
    if re.search("[\0\ud800-\udfff]", f"{image}{id}") or len(image) > MAX_CAPTION_CHARACTERS:
        return "the photo's name is damaged"
    if len(str(caption)) > MAX_CAPTION_CHARACTERS:
        return f"a caption has over {MAX_CAPTION_CHARACTERS:,} characters"
    if _BROKEN_LIST.search(str(caption)):
        return "a caption looks like a list, but not like a whole list of quoted texts"
    return ""
