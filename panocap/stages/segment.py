"""Segment one shard of the photos."""

import json
from pathlib import Path

from panocap.config.schema import Precision, Segmenter
from panocap.data.photos import pictures, read_images
from panocap.io.journal import Journal
from panocap.networks.hardware import claim
from panocap.regions.region import as_record, write_regions
from panocap.regions.segmenters import load_segmenter
from panocap.runtime.progress import track


def segment(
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
        find = load_segmenter(segmenter, hardware, **({"masks": masks} if masks else {}))
        rest = photos[journal.count :]
        work = zip(rest, pictures(rest), strict=True)
        for photo, picture in track(work, "photos", len(photos), journal.count):
            journal.append(json.dumps(as_record(photo.id, find(picture, photo.id))).encode())
    write_regions(regions, find.recipe, map(json.loads, journal))
