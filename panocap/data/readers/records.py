"""JSON, JSON Lines and shards as tables: records are found, and nested keys become columns."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from panocap.data.coco_json import images_by_id, is_karpathy, karpathy_records
from panocap.data.finder import is_photo
from panocap.data.readers.columns import (
    MAX_COLUMNS,
    Table,
    as_text,
    caption_columns,
    photo_columns,
    split_in,
)
from panocap.data.samples import fault_of, samples
from panocap.io.formats import Json
from panocap.runtime.errors import PanocapError, some

MAX_DEPTH = 100
FLAGS = ("is_precanned", "is_rejected")  # VizWiz marks its stock answers and its spam so.
FLAGGED = "marked as precanned or rejected"
_WRAPPERS = ("data", "annotations", "records", "items", "rows", "results", "predictions")
_SAID = {"content", "value"}  # The keys for what is said in a turn of a chat.
_PHOTO = "photo of the sample"
_NOT_DOWNLOADED = ("failed_to_download", "failed_to_resize")  # img2dataset keeps such rows.
_ANSWERING = ("assistant", "gpt", "model", "bot")


def json_tables(text: str) -> list[Table]:
    try:
        content = _parse(text)
    except ValueError as error:
        first = text.lstrip().partition("\n")[0].strip()
        if first.startswith("{") and first.endswith("}"):
            return [_lines(text)]
        raise PanocapError(f"it is not valid JSON ({error}). Repair it.") from None
    try:
        return list(_tables(content, "", 0))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise PanocapError(
            f"it is not in COCO's or Karpathy's format ({type(error).__name__}: {error}). "
            "See docs/own-data.md."
        ) from None


def shard_table(path: Path) -> Table:
    records, problems, left_out = (
        [],
        [f"{path.name}: {fault}" for fault in [fault_of(path)] if fault],
        [],
    )
    for sample in samples(path):
        place = f"sample {sample.key}"
        if sample.error:
            problems.append(f"{place}: {sample.error}")
        elif sample.record.get("status") in _NOT_DOWNLOADED:
            left_out.append(("not downloaded", place))
        else:
            records.append(
                (place, sample.record | ({_PHOTO: sample.photo} if sample.photo else {}))
            )
    table = _table(records)
    table.name, table.roles = path.name, {"image": [_PHOTO]} if _PHOTO in table.frame else {}
    table.problems += problems
    table.left_out += left_out
    return table


def is_set(flag: object) -> bool:
    return as_text(flag).lower() in ("true", "1", "yes")


def _parse(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise _too_deep() from None


def _too_deep() -> PanocapError:
    return PanocapError(f"it is nested over {MAX_DEPTH} deep. Is it the right file?")


def _object(pairs: list[tuple[str, Any]]) -> Json:
    """Left to itself, the parser would keep only the last value of a repeated key."""
    content = dict(pairs)
    if len(content) < len(pairs) and (lost := [k for k, v in pairs if v != content[k]]):
        raise PanocapError(f"it has the key {some(lost)} twice. Put its values in one list.")
    return content


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_object)


def _lines(text: str) -> Table:
    records, problems = {}, []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                records[f"line {number}"] = _parse(line)
        except ValueError as error:
            problems.append(f"line {number}: it is not valid JSON ({error})")
    table = _table(records.items())
    table.problems += problems
    return table


def _is_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _numbered(records: Iterable[Any], unit: str) -> Iterator[tuple[str, Any]]:
    return ((f"{unit} {number}", record) for number, record in enumerate(records, 1))


def _tables(content: Any, name: str, depth: int) -> Iterator[Table]:
    """The tables of a whole document, or of the part of it under the key `name`."""
    unit = f"{name} entry".lstrip()
    if depth > MAX_DEPTH:
        raise _too_deep()
    if isinstance(content, list):
        table = _table(_numbered(content, unit))
    elif is_karpathy(content):
        table = _table(_numbered(karpathy_records(content), "image"))
        table.form = "karpathy"
        table.roles = {role: [role] for role in ("image", "caption", "id") if role in table.frame}
    elif _is_records(content.get("images")) and _is_records(
        captions := content.get("annotations", content.get("captions"))
    ):
        table = _coco(content["images"], captions)
    elif isinstance(content.get("columns"), list) and isinstance(content.get("data"), list):
        rows = (dict(zip(content["columns"], row, strict=False)) for row in content["data"])
        table = _table(_numbered(rows, unit))  # pandas' orient="split".
    elif keys := _wrappers(content):
        for key in keys:
            yield from _tables(content[key], key if split_in(key) else name, depth + 1)
        return
    else:
        table = _table(_records_of(content, unit))
    table.name = name
    yield table


def _coco(images: list[Json], annotations: list[Json]) -> Table:
    by_id, records = images_by_id(images), []
    for annotation in annotations:
        image = by_id.get(as_text(annotation["image_id"]), {})
        about = {key: image[key] for key in ("file_name", "split") if key in image}
        records.append(annotation | about | {"image_id": image.get("id", annotation["image_id"])})
    table = _table(_numbered(records, "annotation"))
    table.roles = {"id": ["image_id"], "split": ["split"] if "split" in table.frame else []}
    table.roles["image"] = ["file_name" if "file_name" in table.frame else "image_id"]
    captioned = {as_text(record["image_id"]) for record in records}
    table.left_out += [("no caption", f"image {id}") for id in by_id if id not in captioned]
    return table


def _wrappers(content: Json) -> list[str]:
    """The keys under which the records are, if `content` is not itself made of records."""
    if any(is_photo(key) or (isinstance(v, str) and is_photo(v)) for key, v in content.items()):
        return []
    full = [key for key, value in content.items() if isinstance(value, dict) or _is_records(value)]
    # A year may follow a split, as in val2017. With other digits, it is a photo such as val_0042.
    if splits := [key for key in full if split_in(key) and re.fullmatch(r"\D*(20\d\d)?", key)]:
        return splits
    if known := [key for key in full if key in _WRAPPERS]:
        return known
    if "captions" in full and not photo_columns(content):
        return ["captions"]
    lists = [key for key in full if _is_records(content[key])]
    return [key for key in lists if _names_a_photo(content[key][0]) and not re.search(r"\d", key)]


def _names_a_photo(record: Json) -> bool:
    paths = (isinstance(value, str) and is_photo(value) for value in record.values())
    return any(paths) or bool(set(photo_columns(record)) - {"id", "name"})


def _records_of(content: Json, unit: str) -> Iterable[tuple[str, Any]]:
    """An object holds columns, or is one record, or maps photos to their captions."""
    values = list(content.values())
    kinds = {type(value) for value in values if value is not None}
    has_path = any(isinstance(value, str) and is_photo(value) for value in values)
    has_columns = has_path or photo_columns(content) or caption_columns(list(content))
    if not has_columns and (dict not in kinds or kinds == {dict}):
        return (
            (f"entry {key}", {"id": key} | (v if isinstance(v, dict) else {"caption": v}))
            for key, v in content.items()
        )
    has_shape = all(isinstance(value, list | dict) for value in values)
    shapes = {tuple(v) if isinstance(v, dict) else len(v) for v in values if has_shape}
    if len(shapes) == 1:
        return _numbered(pd.DataFrame(content, dtype=object).to_dict("records"), unit)
    if kinds == {list} and min(map(len, values)) > 1:
        raise PanocapError(f"its lists {some(content)} differ in length. Repair it.")
    return [(f"{unit} 1", content)]


def _table(records: Iterable[tuple[str, Any]]) -> Table:
    rows: dict[str, Json] = {}
    problems, left_out, headed = [], [], False
    for place, record in records:
        if isinstance(record, list):
            record = {str(number): cell for number, cell in enumerate(record, 1)}
        elif isinstance(record, dict):
            headed = True
        else:
            problems.append(f"{place} needs a photo and a caption, but is {str(record)[:80]}")
            continue
        row = rows[place] = {}
        for name, value, listed in _leaves(record, "", 0, False):
            if name in FLAGS and listed:
                left_out.append((FLAGGED, place))
            elif name not in row:
                row[name] = [value] if listed else value
            else:
                row[name] = row[name] if isinstance(row[name], list) else [row[name]]
                row[name].append(value)
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    if len(names) > MAX_COLUMNS:
        raise PanocapError(f"it has over {MAX_COLUMNS:,} different keys. Keep only those you need.")
    cells = {name: [row.get(name) for row in rows.values()] for name in names}
    frame = pd.DataFrame(cells, list(rows), dtype=object)
    return Table(frame, "json", headed=headed, problems=problems, left_out=left_out)


def _leaves(value: Any, name: str, depth: int, listed: bool) -> Iterator[tuple[str, Any, bool]]:
    """Each plain value with its dotted name, and whether it stands in a list."""
    if depth > MAX_DEPTH:
        raise _too_deep()
    if isinstance(value, list):
        for item in value or [None]:
            yield from _leaves(item, name, depth + 1, True)
    elif not isinstance(value, dict):
        yield name, value, listed
    elif listed and any(is_set(value.get(flag)) for flag in FLAGS):
        yield FLAGS[0], True, True
    elif listed and (speaker := value.get("role") or value.get("from")) and value.keys() & _SAID:
        turn = value.get("content", value.get("value"))
        for inner, said, _ in _leaves(turn, "", depth + 1, True):
            if isinstance(said, str) and re.search("image|url", inner) and is_photo(said):
                yield "image", said, True
            elif as_text(speaker).lower() in _ANSWERING and inner in ("", "text"):
                yield "answer", said, True
    else:
        for key, item in value.items():
            yield from _leaves(item, f"{name}.{key}" if name else key, depth + 1, listed)
