"""An append-only file of finished items, so that a killed job takes up where it stopped."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

_FRAME = struct.Struct("<II")  # An item's length and CRC-32.


class Journal:
    """Opening keeps every whole item, and drops whatever follows the first torn one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()
        sizes = [_FRAME.size + len(item) for item in self]
        self.count = len(sizes)
        with path.open("r+b") as file:
            file.truncate(sum(sizes))

    def append(self, item: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(_FRAME.pack(len(item), zlib.crc32(item)) + item)
        self.count += 1

    def __iter__(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            while len(frame := file.read(_FRAME.size)) == _FRAME.size:
                length, checksum = _FRAME.unpack(frame)
                item = file.read(length)
                # A crash can leave zeros, which would pass for empty items.
                if not item or zlib.crc32(item) != checksum:
                    return
                yield item
