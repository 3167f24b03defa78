"""Pick the photos of the dense-annotation split."""

from pathlib import Path

from panocap.evaluation.subset import write_subset
from panocap.progress import log
from panocap.regions.dense import is_dense
from panocap.regions.region import read_recipe, read_regions


def run(iou: float, regions: list[Path], dense: Path) -> None:
    photos = (photo for path in regions for photo in read_regions(path, "things"))
    ids = [id for id, things in photos if is_dense(things, iou)]
    boxes = "annotated" if read_recipe(regions[0])["kind"] == "annotations" else "predicted"
    log.info(f"{len(ids):,} photos have two {boxes} boxes with an IoU over {iou}")
    write_subset(dense, ids, boxes=boxes)
