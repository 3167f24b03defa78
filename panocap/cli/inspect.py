"""`panocap inspect`."""

import json
import sys
from pathlib import Path

from panocap.config.loading import defaults
from panocap.data.decoding import read_ahead
from panocap.data.entries import SPLITS
from panocap.data.finder import Finder
from panocap.data.photos import probe
from panocap.data.sources.own import Reading, understand
from panocap.evaluation.tables import aligned
from panocap.runtime.errors import PanocapError, bullets


def inspect(captions: Path, images: Path | None, columns: dict[str, str], as_json: bool) -> int:
    finder = Finder.over([images]) if images else None
    reading = understand(captions, finder, defaults().data.model_copy(update={"columns": columns}))
    if finder:
        _check_photos(reading, finder)
    if not reading.entries and not reading.problems:
        reading.problems.append("no photo has both a caption and a file")
    if as_json:
        for entry in reading.entries:
            record = {"image": entry.file, "split": entry.split, "captions": entry.references}
            print(json.dumps(record))
    else:
        _summarise(reading)
    sys.stdout.flush()
    if reading.notes:
        print(f"Notes:{bullets(reading.notes)}", file=sys.stderr)
    if reading.problems:
        print(f"Correct these in {captions}:{bullets(reading.problems)}", file=sys.stderr)
    return int(bool(reading.problems))


def _check_photos(reading: Reading, finder: Finder) -> None:
    def fault(file: tuple[str, str]) -> str:
        try:
            probe(file[1], *file, upright=True)
        except PanocapError as error:
            return str(error)
        return ""

    files = {entry.id: finder.find(entry.file) for entry in reading.entries}
    reading.entries = [entry for entry in reading.entries if files[entry.id]]
    reading.problems += filter(None, read_ahead(fault, filter(None, files.values()), 4))


def _summarise(reading: Reading) -> None:
    rows = []
    for split in SPLITS:
        counts = [len(entry.references) for entry in reading.entries if entry.split == split]
        each = f"{min(counts)}-{max(counts)}" if counts else ""
        rows.append(
            {"split": split, "photos": len(counts), "captions": sum(counts), "per photo": each}
        )
        if not counts:
            reading.notes.append(f"training needs at least one photo in {split}")
    print(aligned(rows))
    for entry in reading.entries[:3]:
        print(f"\n{entry.file} ({entry.split}):{bullets(entry.references[:5])}")
