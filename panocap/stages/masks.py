"""Work on regions that needs no network."""

from collections import defaultdict
from pathlib import Path

from panocap.config.schema import Data
from panocap.data.finder import File, Finder
from panocap.data.photos import read_images, roots_of
from panocap.data.sources import load_source
from panocap.evaluation.scores import write_subset
from panocap.io.containers import json_files
from panocap.regions.file import as_record, read_recipe, read_regions, write_regions
from panocap.regions.geometry import is_dense
from panocap.regions.masks import match_annotations
from panocap.regions.region import Region
from panocap.regions.stuff import merge_by_parent
from panocap.runtime.errors import PanocapError, some
from panocap.runtime.progress import log, track


def read_masks(data: Data, kind: str, annotations: list[Path], images: Path, masks: Path) -> None:
    photos = {(photo.root, photo.name): photo for photo in read_images(images)}
    finder = Finder.over(roots_of(photos.values()))
    matches = match_annotations(annotations, kind, load_source(data), finder)
    regions: dict[File, list[Region]] = defaultdict(list)
    for file, annotated in track((m for m in matches if m[0] in photos), "photos", len(photos)):
        regions[file] += annotated.regions(photos[file].width, photos[file].height)
    if not regions:
        raise PanocapError(
            f"None of the photos in {images} is annotated in {some(annotations)}. "
            f"Check data.{kind}, and the file names in it."
        )
    log.info(f"{len(regions):,} of {len(photos):,} photos have annotations of {kind}")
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
