"""Tensors with a header, in one safetensors file. Nothing is pickled."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from panocap.io.files import replacing
from panocap.io.formats import Format, Json


def write_tensors(path: Path, header: Json, tensors: Mapping[str, Tensor]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # One metadata key: safetensors writes several in random order, and equal files should be equal.
    metadata = {"panocap": json.dumps({**header, "crc32": _checksum(header, plain)})}
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(plain, metadata))


def parse_tensors(content: bytes, kind: Format, path: Path) -> tuple[Json, dict[str, Tensor]]:
    try:
        tensors = safetensors.torch.load(content)
        length = int.from_bytes(content[:8], "little")
        metadata = json.loads(content[8 : 8 + length]).get("__metadata__") or {}
        header = kind.check(json.loads(metadata.get("panocap", "null")), path)
    except (safetensors.SafetensorError, ValueError):
        raise kind.unreadable(
            path, content, "it is cut short, or is not a safetensors file"
        ) from None
    if header.pop("crc32", None) != _checksum(header, tensors):
        raise kind.damaged(path, "its checksum does not match")
    return header, tensors


def read_tensors(path: Path, kind: Format) -> tuple[Json, dict[str, Tensor]]:
    return parse_tensors(path.read_bytes(), kind, path)


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def _checksum(header: Json, tensors: Mapping[str, Tensor]) -> int:
    checksum = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
