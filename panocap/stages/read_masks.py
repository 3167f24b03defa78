"""Convert the data set's annotations to regions, for the dense split and for `annotations`."""

from collections import defaultdict
from pathlib import Path

from panocap.data.finder import File, Finder
from panocap.data.images import read_images, roots_of
from panocap.data.source import load_source
from panocap.errors import PanocapError, some
from panocap.progress import log, track
from panocap.regions.masks import match_annotations
from panocap.regions.region import Region, as_record, write_regions


def run(source: str, kind: str, annotations: list[Path], images: Path, masks: Path) -> None:
    photos = {(photo.root, photo.name): photo for photo in read_images(images)}
    finder = Finder.over(roots_of(photos.values()))
    matches = match_annotations(annotations, kind, load_source(source), finder)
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
