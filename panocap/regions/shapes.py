"""A region as it is shown: on a picture of any size, or as its box."""

from dataclasses import replace

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from panocap.regions.region import Region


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
