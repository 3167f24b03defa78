"""A region of a photo."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from pycocotools import mask as coco_mask

from panocap.io.formats import Json

warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")


@dataclass(frozen=True)
class Region:
    """The mask spans the whole photo at a size of its own, and the box is in the mask's pixels."""

    label: str
    kind: str  # "things" or "stuff"
    score: float
    box: list[float]  # x0, y0, x1, y1
    mask: Json  # COCO's run-length form: {"size": [height, width], "counts": "..."}

    @classmethod
    def from_runs(
        cls, label: str, kind: str, runs: Json, score: float = 1, box: Iterable[float] | None = None
    ) -> "Region":
        if box is None:
            x, y, width, height = coco_mask.toBbox(runs)
            box = (x, y, x + width, y + height)
        counts = runs["counts"] if isinstance(runs["counts"], str) else runs["counts"].decode()
        mask = {"size": list(runs["size"]), "counts": counts}
        return cls(label, kind, round(float(score), 4), [round(float(v), 2) for v in box], mask)

    @classmethod
    def from_pixels(
        cls,
        label: str,
        kind: str,
        pixels: np.ndarray,
        score: float = 1,
        box: Iterable[float] | None = None,
    ) -> "Region":
        runs = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
        return cls.from_runs(label, kind, runs, score, box)

    def pixels(self) -> np.ndarray:
        """[height, width], 1 inside and 0 outside."""
        return coco_mask.decode(self.mask)


def stuff_regions(classes: np.ndarray, names: dict[int, str]) -> list[Region]:
    """One region per class in a [height, width] map. Ids without a name are not stuff."""
    present = (id for id in np.flatnonzero(np.bincount(classes.ravel())).tolist() if id in names)
    return [Region.from_pixels(names[id], "stuff", classes == id) for id in present]
