"""Merging stuff into its parent categories (Section 6.1)."""

from collections import defaultdict
from collections.abc import Iterable

from pycocotools import mask as coco_mask

from panocap.regions.region import Region
from panocap.regions.taxonomy import PARENT_OF


def merge_stuff(regions: Iterable[Region], min_area: float = 0) -> list[Region]:
    """The union of each parent's masks, where it covers more than `min_area` of the photo.

    A class that COCO-Stuff does not have, or that is a parent already, is its own parent.
    """
    families = defaultdict(list)
    for region in regions:
        if region.kind == "stuff":
            families[PARENT_OF.get(region.label, region.label)].append(region)
    merged = []
    for parent, members in sorted(families.items()):
        union = coco_mask.merge([member.mask for member in members])
        height, width = union["size"]
        if coco_mask.area(union) > min_area * height * width:
            score = max(member.score for member in members)
            merged.append(Region.from_runs(parent, "stuff", union, score))
    return merged
