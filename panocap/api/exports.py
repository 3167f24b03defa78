"""Checked captions in the layouts that other tools read. Each takes a photo at a time."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pycocotools import mask as coco_mask

from panocap.api.result import Result, Segment
from panocap.io.files import replacing, write_json
from panocap.io.formats import Json
from panocap.regions.region import Region, mask_at
from panocap.runtime.errors import PanocapError

Export = Callable[[list[Result]], None]


def _full_mask(segment: Segment, result: Result) -> Json:
    """Other tools expect a mask of the photo's own size."""
    assert result.size
    if tuple(segment.mask["size"]) == result.size[::-1]:
        return segment.mask
    pixels = mask_at(Region("", "", 1, segment.box, segment.mask), result.size)
    return Region.from_pixels("", "", pixels).mask


def _refuse_existing(path: Path) -> None:
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise PanocapError(f"{path} exists already. Delete it, or give another name.")


@contextmanager
def gcg_files(folder: Path) -> Iterator[Export]:
    """GLaMM's grounded captions, with PANORAMA's `phrase_seg_counts`: a file for each caption."""
    _refuse_existing(folder)
    taken: set[str] = set()

    def export(results: list[Result]) -> None:
        for result in results:
            name = id = Path(str(result.path)).stem
            number = 1
            while name.casefold() in taken:
                name = f"{id}.{(number := number + 1)}"
            taken.add(name.casefold())
            regions = [result.regions[n] for phrase in result.phrases for n in phrase.regions]
            record = {
                "image_id": id,
                "path": result.path,
                "caption": result.caption,
                "phrases": [phrase.text for phrase in result.phrases],
                "pred_masks": [_full_mask(region, result) for region in regions],
                "phrase_seg_counts": [len(phrase.regions) for phrase in result.phrases],
            }
            write_json(folder / f"{name}.json", record)

    yield export


@contextmanager
def coco_instances(path: Path, images: Path | None) -> Iterator[Export]:
    """COCO's instances, with one annotation for each region of each phrase that is present."""
    _refuse_existing(path)
    photos: list[Json] = []
    categories: dict[str, int] = {}
    ids = count(1)
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:

        def export(results: list[Result]) -> None:
            for result in results[:1]:
                name = Path(os.path.relpath(str(result.path), images or ".")).as_posix()
                width, height = result.size or (0, 0)
                photos.append(
                    {"id": len(photos) + 1, "file_name": name, "width": width, "height": height}
                )
            for result, phrase in ((r, phrase) for r in results for phrase in r.phrases):
                for region in (result.regions[n] for n in phrase.regions):
                    (x0, y0, x1, y1), mask = region.box, _full_mask(region, result)
                    annotation = {
                        "id": (id := next(ids)),
                        "image_id": len(photos),
                        "category_id": categories.setdefault(region.label, len(categories) + 1),
                        "bbox": [x0, y0, round(x1 - x0, 1), round(y1 - y0, 1)],
                        "segmentation": mask,
                        "area": int(coco_mask.area(mask)),
                        "iscrowd": 0,
                        "score": phrase.present,
                        "attributes": {"phrase": phrase.text, "caption": result.caption},
                    }
                    file.write("," * (id > 1) + f"\n{json.dumps(annotation)}")

        file.write('{"annotations": [')  # They are written as they come, since masks are large.
        yield export
        named = [{"id": id, "name": name} for name, id in categories.items()]
        file.write("],\n" + json.dumps({"info": {}, "images": photos, "categories": named})[1:])
