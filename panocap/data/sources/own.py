"""The user's own photos and captions."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

from panocap.config.schema import Data, Holdout
from panocap.data.caption_files import CaptionReader
from panocap.data.columns import SPLIT_WORDS, split_in
from panocap.data.entries import Entry, hash_fraction
from panocap.data.finder import File, Finder, path_parts
from panocap.runtime.errors import PanocapError, bullets, some
from panocap.runtime.progress import log

UPRIGHT = True
COMPLETE = False
_SPLITS = SPLIT_WORDS | dict.fromkeys(("", "na", "n/a", "#n/a", "nan", "null", "none", "-"), "")


@dataclass
class Reading:
    """What was understood of a captions file."""

    entries: list[Entry]
    problems: list[str]  # These stop a run.
    notes: list[str]  # What was left out, or decided.


def read(path: Path, finder: Finder, data: Data) -> list[Entry]:
    reading = understand(path, finder, data)
    if reading.problems:
        raise PanocapError(f"Correct these in {path}:{bullets(reading.problems)}")
    if reading.notes:
        log.warning(f"Notes on {path}:{bullets(reading.notes)}")
    return reading.entries


def spellings(id: str, file: str) -> list[str]:
    return [file]


def understand(path: Path, finder: Finder | None, data: Data) -> Reading:
    """Gather rows by photo. Without a `finder`, the photos are not looked for."""
    reader = CaptionReader(data.columns, finder)
    rows = reader.read(path)
    reader.refuse_unknown_columns(path)
    photos: dict[File | str, list[Any]] = defaultdict(list)
    for row in reader.worded(rows).itertuples():
        try:
            if not row.image:
                raise PanocapError(f"`images` has no file name for image {row.id}")
            if row.split not in _SPLITS:
                raise PanocapError(
                    f"the split is {row.split!r}; use train, val or test, or leave it empty"
                )
            row = _located(row, finder) if finder else row
            file = finder.find(row.image) if finder else None
        except PanocapError as error:
            reader.problems.append(f"{row.place}: {error}")
            continue
        if finder and not file and row.image not in photos:
            reader.leave_out("no such photo", f"{row.place} ({row.image})")
        photos[file or row.image].append(row)
    entries = {photo: _entry(own, reader) for photo, own in photos.items()}
    _check_ids(list(entries.values()), reader)
    _fill_splits(_linked(entries), data.holdout, reader)
    return Reading(
        list(entries.values()), list(dict.fromkeys(reader.problems)), reader.take_notes()
    )


def _located(row: Any, finder: Finder) -> Any:
    """Where a name fits several photos, the row's folder or its split may tell which."""
    if len(finder.fits(row.image)) > 1:
        words = [word for word, split in SPLIT_WORDS.items() if split == _SPLITS[row.split]]
        for folder in filter(None, (row.folder, *words)):
            name = f"{folder}/{row.image}"
            if len(files := finder.fits(name)) == 1 and path_parts(files[0][1])[:-1]:
                return row._replace(image=name)
    return row


def _entry(rows: list[Any], reader: CaptionReader) -> Entry:
    name = rows[0].image
    splits = {split: row.place for row in rows if (split := _SPLITS[row.split])}
    if len(splits) > 1:
        places = " and ".join(f"{split} ({place})" for split, place in splits.items())
        reader.problems.append(f"{name} is in {places}; keep a photo in one split")
    if len(names := dict.fromkeys(row.image for row in rows)) > 1:
        # Whole paths may come from different computers. Relative ones mean what they say.
        relative = [path_parts(n)[-2::-1] for n in names if n[0] not in "/\\" and ":" not in n]
        longest = max(relative, key=len, default=[])
        if any(folders != longest[: len(folders)] for folders in relative):
            reader.problems.append(f"{some(names)} fit the same file; name the folder above it")
        reader.note(f"{some(names)} are taken for one photo")
    id = name if rows[0].id is None else rows[0].id
    return Entry(id, name, next(iter(splits), ""), [row.caption for row in rows], [])


def _check_ids(entries: list[Entry], reader: CaptionReader) -> None:
    files: dict[str, str] = {}
    for entry in entries:
        if (first := files.setdefault(entry.id, entry.file)) != entry.file:
            reader.problems.append(f"the id {entry.id} stands for both {first} and {entry.file}")


def _linked(entries: dict[File | str, Entry]) -> list[list[Entry]]:
    """The entries of each photo on the disk: its own first, and then those of links to it."""
    groups = defaultdict(list)
    for photo, entry in entries.items():
        path = Path(*photo) if isinstance(photo, tuple) else None
        status = path.stat() if path and path.is_file() else None
        identity = (status.st_dev, status.st_ino) if status and status.st_ino else photo
        groups[identity].append((bool(status and path and path.is_symlink()), entry.file, entry))
    return [[item[2] for item in sorted(group, key=lambda i: i[:2])] for group in groups.values()]


def _fill_splits(photos: list[list[Entry]], holdout: Holdout, reader: CaptionReader) -> None:
    """A photo's split follows from its own name, so it stays when others are added."""
    given = [{entry.split for entry in links} - {""} for links in photos]
    named = set().union(*given)
    lacking = [split for split in ("val", "test") if split not in named] if all(given) else []
    if lacking and photos:
        reader.note(f"no photo is marked {' or '.join(lacking)}, so some of train are")
    if unmarked := [links[0] for links, splits in zip(photos, given, strict=True) if not splits]:
        reader.note(f"{len(unmarked):,} photo(s) have no split, so it is drawn from their names")
        if any(split_in("/".join(path_parts(entry.file)[:-1])) for entry in unmarked):
            reader.note("to take the splits from the folders, choose the photos' column as split")
    for links, splits in zip(photos, given, strict=True):
        if len(splits) > 1:
            places = " and ".join(f"{entry.file} ({entry.split})" for entry in links if entry.split)
            reader.problems.append(f"{places} are links to one photo; keep it in one split")
        name = normalize("NFC", links[0].file).replace("\\", "/").rpartition("/")[2].casefold()
        point = hash_fraction(name)
        drawn = "val" if point < holdout.val else "test" if point >= 1 - holdout.test else "train"
        split = min(splits, default=drawn)
        for entry in links:
            entry.split = drawn if split == "train" and drawn in lacking else split
