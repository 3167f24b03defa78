"""Regions drawn over a photo, measured by Matplotlib's own renderer."""

from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from panocap.regions.region import Region
from panocap.report.charts import new_figure
from panocap.report.overlays import show_regions


@pytest.mark.parametrize("boxes", [True, False])
def test_labels_stay_inside_the_photo_and_off_each_other(boxes):
    corners = {"person": (180, 180), "surfboard": (185, 182), "wall": (380, 380), "sky": (0, 0)}
    regions = []
    for label, (x, y) in corners.items():
        pixels = np.zeros((400, 400))
        pixels[y : y + 20, x : x + 20] = 1
        regions.append(Region.from_pixels(label, "things", pixels))
    figure = new_figure(2.7, 2.7)
    show_regions(axes := figure.subplots(), Image.new("RGB", (400, 400)), regions, boxes)
    figure.draw_without_rendering()

    assert {text.get_text() for text in axes.texts} == set(corners)
    extents = [text.get_window_extent() for text in axes.texts]
    assert all(axes.bbox.contains(*corner) for extent in extents for corner in extent.corners())
    assert not any(one.overlaps(other) for one, other in combinations(extents, 2))
