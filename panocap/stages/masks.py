"""Work on regions that needs no network."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from panocap.config.schema import Data
from panocap.data.finder import File, Finder
from panocap.data.photos import read_images, roots_of, write_subset
from panocap.data.sources import load_source
from panocap.io.containers import json_files
from panocap.regions.file import as_record, read_recipe, read_regions, write_regions
from panocap.regions.geometry import is_dense
from panocap.regions.masks import Annotated, Tally, match_annotations
from panocap.regions.region import Region
from panocap.regions.stuff import merge_by_parent
from panocap.runtime.errors import PanocapError, some
from panocap.runtime.progress import log, track


def read_masks(data: Data, kind: str, annotations: list[Path], images: Path, masks: Path) -> None:
    photos = {(photo.root, photo.name): photo for photo in read_images(images)}
    finder = Finder.over(roots_of(photos.values()))
    tally = Tally()

    def wanted() -> Iterator[tuple[File, Annotated]]:
        matches = match_annotations(annotations, kind, load_source(data), finder, tally)
        for file, annotated in matches:
            if file in photos:
                yield file, annotated
            else:
                tally.dropped["their photos are not in this run"] += annotated.count

    regions: dict[File, list[Region]] = defaultdict(list)
    for file, annotated in track(wanted(), "photos", len(photos)):
        regions[file] += annotated.regions(photos[file].width, photos[file].height, tally)
    if not tally.kept:
        raise PanocapError(
            f"None of the photos in {images} has a region of {kind} in {some(annotations)}: "
            f"{tally}\nCheck data.{kind}, and the file names in it."
        )
    covered = f"{sum(map(bool, regions.values())):,} of {len(photos):,} photos have {kind}"
    level = logging.WARNING if +tally.dropped or +tally.remarks else logging.INFO
    log.log(level, f"{covered}: {tally}")
    records = (as_record(photo.id, regions[file]) for file, photo in photos.items())
    write_regions(masks, {"kind": "annotations"}, records)


def merge_stuff(min_area: float, regions: Path, merged: Path) -> None:
    records = (
        as_record(id, merge_by_parent(found, min_area)) for id, found in read_regions(regions)
    )
    write_regions(merged, read_recipe(regions) | {"min_area": min_area}, records)


def split_dense(iou: float, regions: list[Path], dense: Path) -> None:
    photos = (photo for path in regions for photo in read_regions(path, "things"))
    ids = [id for id, things in photos if is_dense(things, iou)]
    boxes = "annotated" if read_recipe(regions[0])["kind"] == "annotations" else "predicted"
    log.info(f"{len(ids):,} photos have two {boxes} boxes with an IoU over {iou}")
    write_subset(dense, ids, boxes=boxes)


def split_unseen(annotations: list[Path], subset: Path) -> None:
    wanted = [path for path in annotations if path.suffix != ".json" or "val2017" in path.name]
    if not wanted:
        raise PanocapError(f"None of {some(annotations)} is of val2017. Name one in data.stuff.")
    files = json_files(wanted, "*_val2017.json")
    write_subset(subset, [str(image["id"]) for _, content in files for image in content["images"]])
