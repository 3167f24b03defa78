"""WebDataset's tar files and Parquet files, as archives of pictures that are read in place."""

import tarfile
from collections import OrderedDict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import Any

from panocap.io.formats import Json
from panocap.runtime.errors import PanocapError

SUFFIXES = (".tar", ".parquet")
KEYS = ("key", "__key__", "image_id", "id")  # Columns that may identify a row, the likeliest first.
_ROWS, _BATCHES = 32, 8  # A Parquet file's rows in a batch, and the batches that stay in memory.
_PICTURES = ("image", "jpg", "png", "webp", "jpeg", "img", "photo")


class Tar:
    """A torn file gives the members before the tear, and says so in `fault`."""

    def __init__(self, path: Path) -> None:
        self.path, self.fault = path, ""
        self._places: dict[str, tuple[int, int]] = {}
        size, end = path.stat().st_size, 0
        try:
            with tarfile.open(path, "r:") as archive:
                for member in archive:
                    if (end := member.offset_data + member.size) <= size and member.isfile():
                        name = member.name.removeprefix("./")
                        if name in self._places:
                            self.fault = f"it has {name} twice, and only the first counts"
                        self._places.setdefault(name, (member.offset_data, member.size))
                # tarfile takes a cut between two members for the end. A true end is all zeros.
                archive.fileobj.seek(end)
                if (rest := archive.fileobj.read(2048)).strip(b"\0") or len(rest) < 512:
                    raise tarfile.ReadError
        except tarfile.TarError:
            self.fault = "it is cut short or damaged" if end else "it is no uncompressed tar file"
        self.names = list(self._places)

    def has(self, name: str) -> bool:
        return name in self._places

    def size(self, name: str) -> int:
        return self._places[name][1]

    def read(self, name: str) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self._places[name][0])
            return file.read(self.size(name))


class Parquet:
    """`names` has one for each row if the file holds pictures, and none if it is a plain table."""

    def __init__(self, path: Path) -> None:
        import pyarrow as pa  # Slow to import.
        import pyarrow.parquet as pq

        self.path, self.fault, self._faults = path, "", (pa.ArrowException, OSError, StopIteration)
        self.rows: list[Json] = []  # All columns but those of bytes. A nested one has dotted names.
        self._column, self._lock = "", Lock()
        self._recent: OrderedDict[tuple[int, int], Any] = OrderedDict()
        self._cursor: tuple[int, int, Iterator[Any]] = (-1, 0, iter([]))
        try:
            self._file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
            fields = self._file.schema_arrow.empty_table().flatten().schema
            is_bytes = {field.name: "binary" in str(field.type) for field in fields}
            pictures = [f.name for f in fields if f.type in (pa.binary(), pa.large_binary())]
            named = [name for name in pictures if name.partition(".")[0].lower() in _PICTURES]
            self._column = next(
                iter(named or [n for n in pictures if n.endswith(".bytes")] or pictures), ""
            )
            plain = [name for name in is_bytes if not is_bytes[name]]
            self.rows = self._file.read(plain).flatten().to_pylist()
        except (pa.ArrowException, OSError):
            self.fault = "it is cut short or damaged, or is no Parquet file"

    @cached_property
    def keys(self) -> list[str]:
        """The first column whose values tell the rows apart, or else the rows' numbers."""
        for name in (*KEYS, self._column.removesuffix("bytes") + "path"):
            values = [row.get(name) for row in self.rows]
            if None not in values and len(set(map(str, values))) == len(values):
                return list(map(str, values))
        return list(map(str, range(len(self.rows))))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        # Other code tells a photo by its name's ending, and its format by its content.
        names = [
            f"{PurePosixPath(key).name.lstrip('.').removesuffix('.jpg')}.jpg" for key in self.keys
        ]
        if len(set(names)) < len(names) or ".jpg" in names:
            names = [f"{number}.jpg" for number in range(len(names))]
        return {name: number for number, name in enumerate(names)} if self._column else {}

    @property
    def names(self) -> list[str]:
        return list(self._numbers)

    def size(self, name: str) -> int:
        return 0  # A cell cannot be measured without reading it.

    def read(self, name: str) -> bytes:
        row, group = (number := self._numbers[name]), 0
        while row >= (count := self._file.metadata.row_group(group).num_rows):
            row, group = row - count, group + 1
        with self._lock:
            try:
                content = self._batch(group, row // _ROWS)[row % _ROWS].as_py()
            except self._faults:
                self._cursor = (-1, 0, iter([]))
                raise PanocapError(f"row {number} of {self.path} is damaged") from None
        if content is not None:
            return content
        # Hugging Face's `datasets` may store a picture's path in place of its bytes.
        beside = self.rows[number].get(self._column.removesuffix("bytes") + "path")
        if not (file := self.path.parent / str(beside or "")).is_file():
            raise PanocapError(f"row {number} of {self.path} has no picture")
        return file.read_bytes()

    def _batch(self, group: int, wanted: int) -> Any:
        """A group of rows may be larger than the memory, so it is streamed from its start."""
        while (group, wanted) not in self._recent:
            if self._cursor[0] != group or self._cursor[1] > wanted:
                batches = self._file.iter_batches(_ROWS, [group], [self._column], use_threads=False)
                self._cursor = group, 0, batches
            _, place, batches = self._cursor
            column = next(batches).column(0)
            self._recent[group, place] = column.flatten()[0] if column.type.num_fields else column
            self._cursor = group, place + 1, batches
            if len(self._recent) > _BATCHES:
                self._recent.popitem(last=False)
        return self._recent[group, wanted]


def is_shard(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def open_shard(path: Path) -> Tar | Parquet:
    return Tar(path) if path.suffix.lower() == ".tar" else Parquet(path)


def shards_among(names: list[str]) -> list[str]:
    """img2dataset writes a Parquet file beside each tar file, with the same captions again."""
    tars = {name[:-4] for name in names if name.lower().endswith(".tar")}
    return [name for name in names if is_shard(name) and name.removesuffix(".parquet") not in tars]
