"""What all of panocap's own files share: a named, versioned header and a check for damage."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from panocap.io.files import replacing
from panocap.runtime.errors import PanocapError

Json = dict[str, Any]


@dataclass(frozen=True)
class Format:
    name: str
    version: int
    cure: str = "Delete it, and run the workflow again to rebuild it."

    def header(self, **fields: object) -> Json:
        return {"format": f"panocap {self.name}", "version": self.version, **fields}

    def check(self, header: object, path: Path) -> Json:
        if not isinstance(header, dict) or header.get("format") != f"panocap {self.name}":
            raise PanocapError(f"{path} is not a panocap {self.name} file. {self.cure}")
        if header.get("version") != self.version:
            raise PanocapError(
                f"{path} has format version {header.get('version')}, and this panocap reads "
                f"version {self.version}. Upgrade panocap."
            )
        return header

    def damaged(self, path: Path, cause: object) -> PanocapError:
        return PanocapError(f"{path} is damaged ({cause}). {self.cure}")


def write_lines(path: Path, header: Json, records: Iterable[Json]) -> None:
    """Write JSON Lines: the header, the records, and their count as the last line."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        print(json.dumps(header), file=file)
        count = 0
        for record in records:
            print(json.dumps(record, separators=(",", ":")), file=file)
            count += 1
        print(count, file=file)


def read_header(path: Path, kind: Format) -> Json:
    with path.open("rb") as file:
        return kind.check(_parse(file.readline(), path, kind), path)


def read_lines(path: Path, kind: Format) -> Iterator[Json]:
    read_header(path, kind)
    with path.open("rb") as file:
        file.readline()
        for count, line in enumerate(file):
            record = _parse(line, path, kind)
            if record == count:
                return
            if not isinstance(record, dict):
                break
            yield record
    raise kind.damaged(path, "records are missing")


def _parse(line: bytes, path: Path, kind: Format) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        raise kind.damaged(path, "a line is not JSON") from None
