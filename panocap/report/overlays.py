"""Regions and attention, drawn over a photo."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Rectangle
from PIL import Image, ImageDraw, ImageFilter
from scipy.ndimage import binary_erosion

from panocap.regions.region import Region
from panocap.report.viewer import COLOURS

_SIDE = 400
_TINTS = COLOURS | {"boxes": COLOURS["things"]}
_MOST_LABELS = 8


def shrunk(picture: Image.Image) -> Image.Image:
    scale = _SIDE / max(picture.size)
    return picture.resize((math.ceil(picture.width * scale), math.ceil(picture.height * scale)))


def show(axes: Any, pixels: Image.Image | np.ndarray) -> None:
    axes.imshow(np.asarray(pixels).clip(0, 255).astype(np.uint8))
    axes.set_axis_off()


def show_regions(axes: Any, picture: Image.Image, regions: Sequence[Region], boxes: bool) -> None:
    """Each region in a colour of its own. The largest are named."""
    pixels, masks = np.array(picture, float), [_mask(region, picture.size) for region in regions]
    for rank, index in enumerate(np.argsort([-mask.sum() for mask in masks], kind="stable")):
        region, mask, colour = regions[index], masks[index], colormaps["tab10"](int(index) % 10)
        x, y, right, bottom = _box(region, picture.size)
        if boxes:
            axes.add_patch(Rectangle((x, y), right - x, bottom - y, fill=False, ec=colour, lw=2))
        elif mask.any():
            # An outline and a faint tint, since a caption may well name the region's own colour.
            pixels[mask] = 0.75 * pixels[mask] + 0.25 * 255 * np.array(colour[:3])
            pixels[_outline(mask, 3)] = 255 * np.array(colour[:3])
            inside = np.argwhere(mask)
            y, x = inside[np.abs(inside - inside.mean(0)).sum(1).argmin()]
        if rank < _MOST_LABELS:
            place = {"ha": "left", "va": "top"} if boxes else {"ha": "center", "va": "center"}
            plate = {"fc": colour, "ec": "none", "pad": 1}
            axes.text(x, y, region.label, size=7, c="white", bbox=plate, clip_on=True, **place)
    show(axes, pixels)


def lit(
    picture: Image.Image, heads: Iterable[tuple[str, Sequence[Region], np.ndarray]]
) -> np.ndarray:
    """The photo, dark but for where one word attended. A head is a view, regions and weights."""
    pixels = np.array(picture, float)
    result = 0.3 * pixels
    for view, regions, weights in heads:
        if view == "grid":
            result += 0.7 * pixels * _smoothed(regions, weights, picture.size)[..., None]
            continue
        shape = _filled if view == "boxes" else _mask
        for region, weight in zip(regions, weights / weights.max(initial=1e-9), strict=True):
            mask = shape(region, picture.size)
            edge = _outline(mask, 6)
            result[mask] += weight * (pixels[mask] - result[mask])
            result[edge] += weight * (np.array(_TINTS[view]) - result[edge])
    return result


def _outline(mask: np.ndarray, width: int) -> np.ndarray:
    return mask & ~binary_erosion(mask, iterations=width)


def _smoothed(cells: Sequence[Region], weights: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The weights enlarged and blurred, with the greatest at 1."""
    side = math.isqrt(len(cells))
    left, top, right, bottom = map(round, (*_box(cells[0], size)[:2], *_box(cells[-1], size)[2:]))
    levels = (255 * weights / max(weights.max(), 1e-9)).astype(np.uint8).reshape(side, side)
    grid = Image.fromarray(levels).resize((max(1, right - left), max(1, bottom - top)))
    canvas = Image.new("L", size)
    canvas.paste(grid, (left, top))
    return np.array(canvas.filter(ImageFilter.GaussianBlur(max(size) / side / 4))) / 255


def _mask(region: Region, size: tuple[int, int]) -> np.ndarray:
    return np.array(Image.fromarray(region.pixels()).resize(size, Image.Resampling.NEAREST), bool)


def _filled(region: Region, size: tuple[int, int]) -> np.ndarray:
    canvas = Image.new("1", size)
    ImageDraw.Draw(canvas).rectangle(_box(region, size), fill=1)
    return np.array(canvas)


def _box(region: Region, size: tuple[int, int]) -> list[float]:
    return (np.tile(np.divide(size, region.mask["size"][::-1]), 2) * region.box).tolist()
