"""The one interface behind which every kind of data set stands, and a module for each kind."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from panocap.config.schema import Holdout
from panocap.data.entries import Entry
from panocap.data.finder import Finder


class Source(Protocol):
    UPRIGHT: bool  # Whether a photo without masks is turned as its EXIF orientation says.
    COMPLETE: bool  # Whether a missing photo is an error, or is reported and left out.

    def read(self, path: Path, finder: Finder, holdout: Holdout, /) -> Iterable[Entry]:
        """Every photo of the captions file at `path`, with its split."""

    def spellings(self, id: str, file: str) -> list[str]:
        """The names to look for, for a photo that a captions or masks file calls so."""


def load_source(name: str) -> Source:
    return cast(Source, import_module(f"panocap.data.sources.{name}"))
