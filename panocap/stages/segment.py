"""Segment one shard of the photos."""

import json
from pathlib import Path

from panocap.config import Precision, Segmenter
from panocap.data.images import pictures, read_images
from panocap.hardware import claim
from panocap.journal import Journal
from panocap.progress import track
from panocap.regions.region import as_record, write_regions
from panocap.regions.segmenter import load_segmenter


def run(
    segmenter: Segmenter,
    shard: tuple[int, int],
    precision: Precision,
    images: Path,
    device: str,
    state: Path,
    regions: Path,
    masks: Path | None = None,
) -> None:
    photos, journal = read_images(images, *shard), Journal(state / "regions")
    with claim(device, precision) as hardware:
        segment = load_segmenter(segmenter, hardware, **({"masks": masks} if masks else {}))
        rest = photos[journal.count :]
        work = zip(rest, pictures(rest), strict=True)
        for photo, picture in track(work, "photos", len(photos), journal.count):
            journal.append(json.dumps(as_record(photo.id, segment(picture, photo.id))).encode())
    write_regions(regions, segment.recipe, map(json.loads, journal))
