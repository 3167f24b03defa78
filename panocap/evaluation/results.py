"""COCO's result format, and the references to score it against."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from panocap.io.files import parse_json, read_json
from panocap.runtime.errors import PanocapError, some


def read_predictions(path: Path) -> dict[str, str]:
    """Each image's caption, from `[{"image_id": ..., "caption": ...}, ...]`."""
    pairs = _pairs(_load(path), path)
    if repeated := [id for id, count in Counter(id for id, _ in pairs).items() if count > 1]:
        raise PanocapError(
            f"{path} has several captions for the images {some(repeated)}. Keep one for each."
        )
    return dict(pairs)


def read_references(path: Path) -> dict[str, list[str]]:
    """Each image's references, from a COCO captions file or the test split of Karpathy's JSON."""
    content = _load(path)
    if isinstance(content, dict) and "images" in content and "annotations" not in content:
        content = list(_karpathy(content["images"], path))
    references = defaultdict(list)
    for id, caption in _pairs(content, path):
        references[id].append(caption)
    return dict(references)


def _load(path: Path) -> Any:
    try:
        return read_json(path)
    except PanocapError as error:
        lines = [line for line in path.read_bytes().splitlines() if line.strip()]
        try:
            return [parse_json(line, path) for line in lines]  # JSON Lines
        except PanocapError:
            raise error from None


def _karpathy(images: Any, path: Path) -> Iterable[dict[str, Any]]:
    try:
        for image in (image for image in images if image["split"] == "test"):
            id = image["cocoid"] if "cocoid" in image else image["filename"]
            yield from ({"image_id": id, "caption": s["raw"]} for s in image["sentences"])
    except (KeyError, TypeError):
        raise PanocapError(f"{path} has no `annotations`. Name a COCO captions file.") from None


def _pairs(content: Any, path: Path) -> list[tuple[str, str]]:
    if isinstance(content, dict):
        content = content.get("annotations", [content])
    if not isinstance(content, list) or not content:
        raise PanocapError(f"{path} holds no captions. It needs a list of image_id and caption.")
    pairs = []
    for number, item in enumerate(content, 1):
        id, caption = (
            item.get(key) if isinstance(item, dict) else None for key in ("image_id", "caption")
        )
        if not isinstance(id, int | float | str) or not isinstance(caption, str):
            raise PanocapError(
                f"{path}: entry {number} needs an image_id and a caption that is text, "
                f"but is {str(item)[:80]}. Repair or remove it."
            )
        pairs.append((str(id).removesuffix(".0") if isinstance(id, float) else str(id), caption))
    return pairs
