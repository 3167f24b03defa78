"""From the shards' stored answers to one table, a summary, and the shards without false captions.

No network runs here, so a new threshold is cheap.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from panocap.api.verdicts import judged
from panocap.data.rewriting import rewrite
from panocap.data.samples import ANSWERS
from panocap.io.files import replacing, write_text
from panocap.io.formats import Json, read_header, read_lines
from panocap.report.cards import result_card
from panocap.report.review import write_captions
from panocap.report.summary import Summary

_ROWS = 1000  # In a row group.
_INTEGERS, _TEXT = pa.list_(pa.int32()), pa.string()
_PHRASE = {"text": _TEXT, "span": _INTEGERS, "present": pa.float64(), "regions": _INTEGERS}
_REGION = {"label": _TEXT, "kind": _TEXT, "box": pa.list_(pa.float64())}
_REGION["mask"] = pa.struct({"size": _INTEGERS, "counts": _TEXT})
_SCHEMA = pa.schema(
    dict.fromkeys(("shard", "key", "path", "caption", "error"), _TEXT)
    | {"support": pa.float64(), "pruned": _TEXT, "size": _INTEGERS}
    | {"phrases": pa.list_(pa.struct(_PHRASE)), "regions": pa.list_(pa.struct(_REGION))}
)


def gather_captions(shards: list[tuple[str, Path]], answers: list[Path], table: Path) -> None:
    _write(table, (place | record for place, record in _records(shards, answers)))


def gather_checks(
    threshold: float,
    shards: list[tuple[str, Path]],
    answers: list[Path],
    table: Path,
    summary: Path,
    page: Path,
) -> None:
    counts = Summary(threshold)

    def rows() -> Iterator[Json]:
        for place, record in _records(shards, answers):
            counts.add(result := judged(place["path"], record, threshold, prune=True))
            yield asdict(result) | place

    _write(table, rows())
    write_text(summary, text := counts.markdown())
    write_captions(page, map(result_card, counts.worst()))
    print(f"\n{text}")


def _records(shards: list[tuple[str, Path]], answers: list[Path]) -> Iterator[tuple[Json, Json]]:
    for (name, shard), path in zip(shards, answers, strict=True):
        for row in read_lines(path, ANSWERS):
            place = {"shard": name, "key": row["key"], "path": str(shard.parent / row["photo"])}
            yield from ((place, record) for record in row["records"])
        if fault := read_header(path, ANSWERS)["fault"]:
            yield (
                {"shard": name, "key": None, "path": str(shard)},
                {"caption": None, "error": fault},
            )


def _write(table: Path, rows: Iterator[Json]) -> None:
    with (
        replacing(table) as partial,
        pq.ParquetWriter(partial, _SCHEMA, compression="zstd") as file,
    ):
        while batch := list(islice(rows, _ROWS)):
            file.write_table(pa.Table.from_pylist(list(map(_encodable, batch)), _SCHEMA))


def _encodable(row: Json) -> Json:
    """Parquet holds only valid text, and a file's name or a scraped caption need not be."""
    texts = {k: v.encode(errors="replace").decode() for k, v in row.items() if isinstance(v, str)}
    return row | texts


def keep_captions(
    threshold: float, keep: Literal["passing", "pruned"], shard: Path, answers: Path, kept: Path
) -> None:
    changes: dict[str, dict[str, str]] = defaultdict(dict)
    for row in read_lines(answers, ANSWERS):
        for record in row["records"]:
            result = judged(None, record, threshold, prune=True)
            is_kept = keep == "pruned" or result.pruned == result.caption
            changes[row["key"]][result.caption or ""] = (result.pruned or "") * is_kept
    with replacing(kept) as partial:
        rewrite(shard, partial, changes)


def list_kept(kept: list[Path], listed: Path) -> None:
    write_text(listed, "".join(f"{path}\n" for path in kept))
