"""The samples of a shard: each one's key, its photo, and whatever else is said of it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from panocap.data.finder import is_photo
from panocap.io.containers import open_container
from panocap.io.formats import Format, Json
from panocap.io.shards import Parquet, Tar
from panocap.io.text import decode_text
from panocap.runtime.errors import PanocapError

ANSWERS = Format("answers", 1)  # What the networks gave for each sample of a shard.
TEXTS = ("caption", "txt")
_KEY = re.compile(r"((?:.*/)?[^.]*)\.?(.*)", re.S)  # WebDataset cuts a name at its first dot.


@dataclass(frozen=True)
class Sample:
    key: str
    photo: str  # From the shard's folder. A picture inside a shard is like 00000.tar/0001.jpg.
    record: Json
    error: str = ""  # Why its record could not be read.


def samples(path: Path) -> Iterator[Sample]:
    shard = open_container(path).shard
    assert shard
    return _from_tar(shard) if isinstance(shard, Tar) else _from_parquet(shard)


def fault_of(path: Path) -> str:
    """What is wrong with the shard as a whole. Its samples before the fault are sound."""
    shard = open_container(path).shard
    return f"{shard.fault}; get a sound copy" if shard and shard.fault else ""


def members_of(shard: Tar) -> dict[str, dict[str, str]]:
    """For each key, its files by their endings."""
    members: dict[str, dict[str, str]] = defaultdict(dict)
    for name in open_container(shard.path).names:
        key, ending = _KEY.findall(name)[0]
        if is_photo(name) and any(map(is_photo, members[key].values())):
            key = name  # A second picture, as in a tar file of a.1.jpg and a.2.jpg.
        members[key][ending.lower()] = name
    return members


def _from_tar(shard: Tar) -> Iterator[Sample]:
    for key, parts in members_of(shard).items():
        photo = next(filter(is_photo, parts.values()), f"{key}.jpg")
        record, error = {}, ""
        try:
            if "json" in parts:
                record = dict(json.loads(shard.read(parts["json"])))
        except (ValueError, TypeError, RecursionError):
            error = f"{parts['json']} is not a JSON object"
        try:
            for ending in filter(parts.__contains__, TEXTS):
                record["caption"] = decode_text(shard.read(parts[ending]), parts[ending]).strip()
        except PanocapError as cause:
            error = str(cause)
        yield Sample(key, f"{shard.path.name}/{photo}", record, error)


def _from_parquet(shard: Parquet) -> Iterator[Sample]:
    names = [f"{shard.path.name}/{name}" for name in shard.names]
    for number, (key, row) in enumerate(zip(shard.keys, shard.rows, strict=True)):
        yield Sample(key, names[number] if names else _beside(shard.path, row), row)


def _beside(path: Path, row: Json) -> str:
    """The picture of a row that holds none, or "" if it names none."""
    if "key" in row and "status" in row:  # img2dataset, whose `url` is where the picture came from.
        folder = (
            path.with_suffix(".tar") if path.with_suffix(".tar").exists() else path.with_suffix("")
        )
        packed = open_container(folder).shard if folder.is_file() else None
        names = [f"{row['key']}.{ending}" for ending in ("jpg", "png", "webp")]
        held = (
            n
            for n in names
            if (packed.has(n) if isinstance(packed, Tar) else (folder / n).exists())
        )
        return f"{folder.name}/{next(held, names[0])}"
    # Scraped captions are often file names too, so the column's name must tell.
    cells = (cell for name, cell in row.items() if re.search("file|path|im(g|age)$", name, re.I))
    texts = (cell for cell in cells if isinstance(cell, str) and "://" not in cell)
    return next(filter(is_photo, texts), "")
