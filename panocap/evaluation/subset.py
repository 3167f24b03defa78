"""A list of photos that is scored by itself, such as the dense split."""

from collections.abc import Iterable
from pathlib import Path

from panocap.files import read_json, write_json
from panocap.formats import Format, Json

FORMAT = Format("subset", 1)


def write_subset(path: Path, ids: Iterable[str], **about: str) -> None:
    write_json(path, FORMAT.header(ids=sorted(ids), **about))


def read_subset(path: Path) -> Json:
    """The photos' `ids`, and whatever was said about them."""
    return FORMAT.check(read_json(path), path)
