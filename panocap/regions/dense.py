"""The dense-annotation split (Section 6.3.1): photos in which two things overlap heavily."""

from collections.abc import Sequence

import numpy as np
from pycocotools import mask as coco_mask

from panocap.regions.region import Region


def is_dense(things: Sequence[Region], threshold: float) -> bool:
    """Whether any two boxes have an IoU strictly over the threshold."""
    if len(things) < 2:
        return False
    boxes = np.array([thing.box for thing in things], float)
    boxes[:, 2:] -= boxes[:, :2]
    return bool(np.triu(coco_mask.iou(boxes, boxes, [0] * len(boxes)), 1).max() > threshold)
