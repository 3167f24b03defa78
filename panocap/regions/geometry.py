"""Regions as shapes: how they overlap, the grid's cells, and their place on a picture."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise, product

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from panocap.config.schema import Recipe
from panocap.data.decoding import centre_square
from panocap.regions.region import Region


def is_dense(things: Sequence[Region], threshold: float) -> bool:
    """Whether any two boxes have an IoU strictly over the threshold."""
    if len(things) < 2:
        return False
    boxes = np.array([thing.box for thing in things], float)
    boxes[:, 2:] -= boxes[:, :2]
    return bool(np.triu(coco_mask.iou(boxes, boxes, [0] * len(boxes)), 1).max() > threshold)


def grid_cells(size: tuple[int, int], recipe: Recipe) -> list[Region]:
    """Row by row, for a photo of this width and height."""
    return _cells(size, recipe.cells, bool(recipe.crop))


@lru_cache(maxsize=16)
def _cells(size: tuple[int, int], side: int, cropped: bool) -> list[Region]:
    left, top, right, bottom = centre_square(size) if cropped else (0, 0, *size)
    rows = enumerate(pairwise(np.linspace(top, bottom, side + 1)), 1)
    columns = enumerate(pairwise(np.linspace(left, right, side + 1)), 1)
    cells = []
    for (row, (y0, y1)), (column, (x0, x1)) in product(rows, columns):
        [runs] = coco_mask.frPyObjects(np.array([[x0, y0, x1 - x0, y1 - y0]]), size[1], size[0])
        cells.append(Region.from_runs(f"cell {row},{column}", "grid", runs, 1, (x0, y0, x1, y1)))
    return cells


def box_at(region: Region, size: tuple[int, int]) -> np.ndarray:
    """x0, y0, x1, y1 on a picture of this width and height."""
    return np.tile(np.divide(size, region.mask["size"][::-1]), 2) * region.box


def mask_at(region: Region, size: tuple[int, int]) -> np.ndarray:
    """[height, width], true inside."""
    return np.array(Image.fromarray(region.pixels()).resize(size, Image.Resampling.NEAREST), bool)


def boxed(region: Region) -> Region:
    """The region with its whole box for a mask."""
    x0, y0, x1, y1 = region.box
    rectangle = np.array([[x0, y0, x1 - x0, y1 - y0]], float)
    return replace(region, mask=coco_mask.frPyObjects(rectangle, *region.mask["size"])[0])
