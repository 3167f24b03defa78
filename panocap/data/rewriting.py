"""A copy of a shard with other captions, in the layout in which it came."""

import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from panocap.data.samples import TEXTS, members_of, samples
from panocap.io.containers import open_container
from panocap.io.shards import Parquet, Tar

Changes = Mapping[str, str]  # A sample's captions, each with its new text. An empty one is dropped.


def rewrite(shard: Path, copy: Path, by_key: Mapping[str, Changes]) -> None:
    """A sample that keeps no caption is left out."""
    source = open_container(shard).shard
    kept = {}
    for sample in samples(shard):
        changes = by_key.get(sample.key, {})
        # A caption that shares a cell with others cannot be changed, and must not slip through.
        stays = [old for old, new in changes.items() if old and new != old]
        if any(changes.values()) and all(
            _changed(sample.record, {old: ""}) != sample.record for old in stays
        ):
            kept[sample.key] = changes
    if isinstance(source, Tar):
        _write_tar(source, copy, kept)
    elif source:
        _write_parquet(source, copy, kept)


def _changed(value: Any, changes: Changes) -> Any:
    if isinstance(value, dict):
        return {key: _changed(item, changes) for key, item in value.items()}
    if isinstance(value, list):
        return [
            _changed(v, changes) for v in value if not isinstance(v, str) or changes.get(v, True)
        ]
    return (
        (changes[value] or None) if isinstance(value, str) and value and value in changes else value
    )


def _write_tar(shard: Tar, copy: Path, kept: Mapping[str, Changes]) -> None:
    texts = {sample.key: sample.record.get("caption") for sample in samples(shard.path)}
    with tarfile.open(copy, "w") as archive:
        for key, parts in members_of(shard).items():
            for ending, name in parts.items() if key in kept else ():
                content, changes = shard.read(name), {a: b for a, b in kept[key].items() if a != b}
                if changes and ending == "json":
                    content = json.dumps(_changed(json.loads(content), changes)).encode()
                elif ending in TEXTS and texts[key] in changes:
                    content = changes[str(texts[key])].encode()
                (member := tarfile.TarInfo(name)).size = len(content)
                archive.addfile(member, io.BytesIO(content))


def _write_parquet(shard: Parquet, copy: Path, kept: Mapping[str, Changes]) -> None:
    import pyarrow as pa  # Slow to import.
    import pyarrow.parquet as pq

    if shard.fault:
        return pq.write_table(pa.table({}), copy)
    keys, source = iter(shard.keys), pq.ParquetFile(shard.path, buffer_size=2**20, pre_buffer=False)
    with pq.ParquetWriter(copy, source.schema_arrow) as file:
        for batch in source.iter_batches(100):
            rows = [
                _changed(row, kept[key])
                for row, key in zip(batch.to_pylist(), keys, strict=False)
                if key in kept
            ]
            file.write_table(pa.Table.from_pylist(rows, source.schema_arrow))
    return None
