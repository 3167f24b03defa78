"""The user's own photos and captions file."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

from panocap.config.schema import Data, Holdout
from panocap.data.caption_files import Row, read_rows
from panocap.data.entries import Entry, hash_fraction
from panocap.data.finder import Finder
from panocap.runtime.errors import PanocapError, bullets

UPRIGHT = True
COMPLETE = False
MAX_CAPTION_CHARACTERS = 5000
_SPLITS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("", "na", "n/a", "#n/a", "nan", "null", "none", "-"), ""),
}


@dataclass
class Reading:
    """What was understood of a captions file."""

    entries: list[Entry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # These stop a run.
    notes: list[str] = field(default_factory=list)  # What was left out, or decided.


def read(path: Path, finder: Finder, data: Data) -> list[Entry]:
    reading = understand(path, finder, data.holdout)
    if reading.problems:
        raise PanocapError(f"Correct these in {path}:{bullets(reading.problems)}")
    return reading.entries


def spellings(id: str, file: str) -> list[str]:
    return [file]


def understand(path: Path, finder: Finder | None, holdout: Holdout) -> Reading:
    """Gather rows by photo. Without a `finder`, the photos are not looked for."""
    reading = Reading()
    photos: dict[object, list[Row]] = defaultdict(list)
    for row in read_rows(path):
        name = row.image.strip()
        try:
            _check(row)
            file = finder.find(name) if finder else None
        except PanocapError as error:
            reading.problems.append(f"{row.place}: {error}")
            continue
        if not any(map(_clean, row.captions)):
            reading.notes.append(f"{row.place}: {name} has an empty caption, which is left out")
            continue
        if finder and not file and name not in photos:
            reading.notes.append(f"{row.place}: there is no photo {name}, so it is left out")
        photos[file or name].append(row)
    for rows in photos.values():
        name = rows[0].image.strip()
        splits = {split: row.place for row in rows if (split := _SPLITS[_plain(row.split)])}
        if len(splits) > 1:
            places = " and ".join(f"{split} ({place})" for split, place in splits.items())
            reading.problems.append(f"{name} is in {places}; keep a photo in one split")
        captions = [text for row in rows for text in map(_clean, row.captions) if text]
        id = name if rows[0].id is None else rows[0].id
        reading.entries.append(Entry(id, name, next(iter(splits), ""), captions, []))
    _fill_splits(reading, holdout)
    return reading


def _check(row: Row) -> None:
    if row.fault:
        raise PanocapError(row.fault)
    if not row.image.strip():
        raise PanocapError("it names no photo")
    if _plain(row.split) not in _SPLITS:
        raise PanocapError(f"the split is {row.split!r}; use train, val or test, or leave it empty")
    for caption in row.captions:
        if not isinstance(caption, str | int | float | None):
            raise PanocapError("a caption is not text")
        if len(str(caption)) > MAX_CAPTION_CHARACTERS:
            raise PanocapError(f"a caption has over {MAX_CAPTION_CHARACTERS:,} characters")


def _plain(split: str) -> str:
    return normalize("NFKC", split).lower().strip(" .\t\u200b")


def _clean(caption: object) -> str:
    text = "" if caption is None or caption != caption else str(caption)  # NaN is pandas' empty.
    return " ".join(normalize("NFC", text).replace("\u200b", "").split())


def _fill_splits(reading: Reading, holdout: Holdout) -> None:
    """A photo's split follows from its own name, so it stays when others are added."""
    named = {entry.split for entry in reading.entries}
    lacking = [] if "" in named else [split for split in ("val", "test") if split not in named]
    if lacking and reading.entries:
        reading.notes.append(f"no photo is marked {' or '.join(lacking)}, so some of train are")
    for entry in reading.entries:
        name = normalize("NFC", entry.file).replace("\\", "/").rpartition("/")[2].casefold()
        point = hash_fraction(name)
        drawn = "val" if point < holdout.val else "test" if point >= 1 - holdout.test else "train"
        if not entry.split or (entry.split == "train" and drawn in lacking):
            entry.split = drawn
