"""A zip archive or a folder, read in place. Nothing is unpacked: COCO stays two files."""

import math
import os
import re
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatch
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

from panocap.io.files import parse_json, read_json
from panocap.runtime.errors import PanocapError

_OPENING = threading.Lock()
# Systems keep such folders on every disk, and let no user read them.
_SYSTEM_FOLDER = re.compile(r"(^|/)(\.[^/]|lost\+found|System Volume Information|\$RECYCLE)", re.I)


class Container:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._archive = None if path.is_dir() else zipfile.ZipFile(path)
        except (OSError, zipfile.BadZipFile):
            raise PanocapError(
                f"{path} is neither a folder nor a whole zip archive. Check the path and the file."
            ) from None

    @cached_property
    def names(self) -> list[str]:
        """Relative paths of all files, sorted, without the hidden ones that systems leave about."""
        names = self._archive.namelist() if self._archive else list(walk(self.path))
        for name in names:
            if name.startswith(("/", "\\")) or ".." in name.replace("\\", "/").split("/"):
                raise PanocapError(
                    f"{self.path} has a member that leads outside it: {name}. Get a sound copy."
                )
        return sorted(
            name
            for name in names
            if not name.endswith("/") and "/." not in f"/{name}" and "__MACOSX/" not in name
        )

    def read(self, name: str, limit: float = math.inf) -> bytes:
        try:
            size = (
                self._archive.getinfo(name).file_size
                if self._archive
                else (self.path / name).stat().st_size
            )
            if size > limit:
                raise PanocapError(f"{self.path}/{name}: the file is over {limit / 1e6:,.0f} MB")
            return self._archive.read(name) if self._archive else (self.path / name).read_bytes()
        except (OSError, KeyError, zipfile.BadZipFile, zlib.error) as error:
            raise PanocapError(f"{self.path}/{name} cannot be read ({error}).") from None


@lru_cache(maxsize=8)
def _open(path: Path, *identity: int) -> Container:
    return Container(path)


def open_container(path: Path | str) -> Container:
    """Archives are kept open: COCO's table of contents takes half a second to read."""
    path = Path(path)
    if not path.is_file():
        return Container(path)
    with _OPENING:  # Or each of several threads would read it.
        status = path.stat()
        return _open(path, status.st_ino, status.st_mtime_ns)


def json_files(paths: Iterable[Path], pattern: str) -> Iterator[tuple[Path, Any]]:
    """Parse each path that is a JSON file, and each member like `pattern` of the others."""
    for path in paths:
        if path.suffix.lower() == ".json":
            yield path, read_json(path)
            continue
        container = open_container(path)
        members = [name for name in container.names if fnmatch(PurePosixPath(name).name, pattern)]
        if not members:
            raise PanocapError(f"{path} holds no {pattern}. Name the right file.")
        for name in members:
            yield path / name, parse_json(container.read(name), path / name)


def _refuse_folder(error: OSError) -> None:
    raise PanocapError(
        f"The folder {error.filename} cannot be read ({error.strerror}). "
        "Check its permissions, or move it away."
    )


def walk(folder: Path, on_error: Callable[[OSError], None] = _refuse_folder) -> Iterator[str]:
    """The relative path of every file below a folder. An unreadable folder goes to `on_error`."""

    def report(error: OSError) -> None:
        if not _SYSTEM_FOLDER.search(Path(error.filename).relative_to(folder).as_posix()):
            on_error(error)

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=report, followlinks=True):
        if (real := Path(parent).resolve()) in seen:  # A link back to a folder above.
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        yield from (prefix + file for file in files)
