"""The cells of the grid as regions, so that attention on them is reported like any other."""

from functools import lru_cache
from itertools import pairwise, product

import numpy as np
from pycocotools import mask as coco_mask

from panocap.config import Recipe
from panocap.data.pictures import centre_square
from panocap.regions.region import Region


@lru_cache(maxsize=16)
def grid_cells(size: tuple[int, int], recipe: Recipe) -> list[Region]:
    """Row by row, for a photo of this width and height."""
    left, top, right, bottom = centre_square(size) if recipe.crop else (0, 0, *size)
    rows = enumerate(pairwise(np.linspace(top, bottom, recipe.cells + 1)), 1)
    columns = enumerate(pairwise(np.linspace(left, right, recipe.cells + 1)), 1)
    cells = []
    for (row, (y0, y1)), (column, (x0, x1)) in product(rows, columns):
        [runs] = coco_mask.frPyObjects(np.array([[x0, y0, x1 - x0, y1 - y0]]), size[1], size[0])
        cells.append(Region.from_runs(f"cell {row},{column}", "grid", runs, 1, (x0, y0, x1, y1)))
    return cells
