"""Keeping Snakemake's two sources of truth sound: its records of jobs, and the files' dates."""

import json
import os
import shutil
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from panocap.io.digests import KEPT
from panocap.io.files import digest, read_json, write_json
from panocap.io.formats import Json
from panocap.runtime.errors import PanocapError

RECORDS = KEPT / "records"
_SNAKEMAKES = Path(".snakemake/metadata")


def keep_records() -> None:
    """Without its records, Snakemake overlooks changed settings. So they live with the results."""
    RECORDS.mkdir(parents=True, exist_ok=True)
    # Snakemake takes records without this folder for an old layout.
    _SNAKEMAKES.with_name("incomplete").mkdir(parents=True, exist_ok=True)
    if _SNAKEMAKES.is_symlink():
        return
    link = _SNAKEMAKES.with_name("metadata.link")
    try:
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(RECORDS.absolute(), link.parent.resolve()))
    except OSError:  # A file system without links. Snakemake keeps its records as it always does.
        return
    if _SNAKEMAKES.exists():
        shutil.copytree(_SNAKEMAKES, RECORDS, dirs_exist_ok=True)
        shutil.rmtree(_SNAKEMAKES)
    link.rename(_SNAKEMAKES)


def record_of(output: Path) -> Json:
    """What Snakemake noted of the job that made a file, or nothing."""
    with suppress(OSError, ValueError):
        name = urlsafe_b64encode(os.fsencode(output)).decode()
        if not (_SNAKEMAKES.with_name("incomplete") / name).exists():  # Or it is of an earlier job.
            return json.loads((_SNAKEMAKES / name).read_bytes())
    return {}


class Dates:
    """A run's dates as it last ended. Copying a workspace scrambles them, and they are put back."""

    def __init__(self, run: Path) -> None:
        self.run, self.path = run, KEPT / "dates" / f"{run.name}.json"
        self.aside = self.path.with_suffix(".aside")

    def restore(self) -> None:
        for name, (date, content) in _read(self.path).items():
            with suppress(OSError):
                if os.lstat(name).st_mtime_ns != date and self._content(Path(name)) == content:
                    os.utime(name, ns=(date, date), follow_symlinks=False)

    def forget(self) -> None:
        """While jobs run, and after a kill, the dates on disk are the true ones."""
        with suppress(FileNotFoundError):
            self.path.replace(self.aside)

    def remember(self) -> None:
        known, dates = _read(self.aside), {}
        for path in self._files():
            with suppress(OSError):
                date, before = path.lstat().st_mtime_ns, known.get(str(path), [None])
                dates[str(path)] = before if before[0] == date else [date, self._content(path)]
        write_json(self.path, dates)

    def _files(self) -> Iterator[Path]:
        for parent, folders, names in os.walk(self.run):
            if parent.endswith(".zarr"):
                folders[:], names = [], [".snakemake_timestamp"]
            folders[:] = [
                name
                for name in folders
                if name not in ("logs", "tensorboard") and not name.endswith(".state")
            ]
            for path in (Path(parent, name) for name in names):
                yield path
                if path.is_symlink():  # A download. Snakemake looks at the dates of both.
                    yield Path(os.path.normpath(path.parent / path.readlink()))

    def _content(self, path: Path) -> str:
        if path.is_symlink():
            return str(path.readlink())
        if not path.is_relative_to(self.run):  # A download lies under its checksum.
            return str(path.stat().st_size)
        return digest(path.with_name("zarr.json") if path.parent.suffix == ".zarr" else path)


def _read(path: Path) -> Json:
    with suppress(FileNotFoundError, PanocapError):
        return read_json(path)
    return {}
