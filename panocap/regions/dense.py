"""The dense-annotation split (Section 6.3.1): photos in which two things overlap heavily."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from panocap.files import read_json, write_json
from panocap.formats import Format, Json
from panocap.regions.region import Region

FORMAT = Format("dense split", 1)


def is_dense(things: Sequence[Region], threshold: float) -> bool:
    """Whether any two boxes have an IoU strictly over the threshold."""
    if len(things) < 2:
        return False
    boxes = np.array([thing.box for thing in things], float)
    boxes[:, 2:] -= boxes[:, :2]
    return bool(np.triu(coco_mask.iou(boxes, boxes, [0] * len(boxes)), 1).max() > threshold)


def write_dense(path: Path, ids: list[str], boxes: str) -> None:
    write_json(path, FORMAT.header(boxes=boxes, ids=ids))


def read_dense(path: Path) -> Json:
    """The photos' `ids`, and whether their `boxes` were annotated or predicted."""
    return FORMAT.check(read_json(path), path)
