"""The Zarr feature store. Each view is flat float16 `vectors` with per-photo `offsets`."""

import io
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from panocap.io.files import read_json, replacing
from panocap.io.formats import Format, Json

FORMAT = Format("feature store", 1)
# This view is one uncompressed chunk with a checksum per photo, so that any photo is one read.
RAW_VIEW = "grid"
_ROWS_PER_CHUNK = 256


@dataclass(frozen=True)
class Store:
    """Photo i of `ids` has the rows from `offsets(view)[i]` to `offsets(view)[i + 1]`."""

    path: Path
    ids: list[str]
    width: int
    recipe: Json  # How the features were made: `features`, `kind` and `segmenter`.
    checksums: dict[str, int]

    def has(self, view: str) -> bool:
        return f"{view}/vectors" in self.checksums

    def vectors(self, view: str) -> np.ndarray:
        return self._read(f"{view}/vectors")

    def offsets(self, view: str) -> np.ndarray:
        return self._read(f"{view}/offsets")

    def photo_checksums(self) -> np.ndarray:
        return self._read(f"{RAW_VIEW}/crc32")

    def open_raw(self) -> io.FileIO:
        try:
            return io.FileIO(self.path / RAW_VIEW / "vectors/c/0/0")
        except FileNotFoundError:
            raise FORMAT.damaged(self.path, "its vectors are missing") from None

    def _read(self, name: str) -> np.ndarray:
        try:
            array = np.asarray(zarr.open_array(self.path / name, mode="r")[:])
        except Exception as error:  # Each codec has errors of its own.
            raise FORMAT.damaged(self.path, f"{name}: {error}") from None
        # Zarr reads a missing chunk as zeros, without a word.
        if zlib.crc32(array.data) != self.checksums[name]:
            raise FORMAT.damaged(self.path, f"{name} does not match its checksum")
        return array


def write_store(
    path: Path, ids: Sequence[str], views: Mapping[str, Sequence[np.ndarray]], recipe: Json
) -> None:
    """`views` has a [regions, D] array for each photo. One job writes one store, whole."""
    checksums, width = {}, 0
    with replacing(path) as partial:
        group = zarr.open_group(partial, mode="w")
        for view, photos in views.items():
            vectors = np.concatenate(photos) if photos else np.zeros((0, 1), np.float16)
            offsets = np.cumsum([0, *map(len, photos)], dtype=np.int64)
            width = vectors.shape[1]
            arrays = {f"{view}/vectors": vectors, f"{view}/offsets": offsets}
            if view == RAW_VIEW:
                arrays[f"{view}/crc32"] = np.array([zlib.crc32(p.data) for p in photos], np.int64)
            for name, array in arrays.items():
                _write_array(group, name, array)
                checksums[name] = zlib.crc32(array.data)
        group.attrs.update(
            FORMAT.header(ids=list(ids), width=width, recipe=recipe, crc32=checksums)
        )


def _write_array(group: Any, name: str, array: np.ndarray) -> None:
    """All chunks go into one file, since clusters limit how many files a user may have."""
    rest = array.shape[1:]
    rows = (len(array) // _ROWS_PER_CHUNK + 1) * _ROWS_PER_CHUNK
    layout: Json = {"chunks": (_ROWS_PER_CHUNK, *rest), "shards": (rows, *rest)}
    if name == f"{RAW_VIEW}/vectors":
        chunk = (max(1, len(array)), *rest)
        layout = {"chunks": chunk, "compressors": None, "config": {"write_empty_chunks": True}}
    group.create_array(name, shape=array.shape, dtype=array.dtype, **layout)[:] = array


def open_store(path: Path) -> Store:
    if not (path / "zarr.json").is_file():
        raise FORMAT.damaged(path, "zarr.json is missing")
    header = FORMAT.check(read_json(path / "zarr.json").get("attributes"), path)
    return Store(path, header["ids"], header["width"], header["recipe"], header["crc32"])
