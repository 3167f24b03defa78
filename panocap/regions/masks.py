"""Reading masks made elsewhere: COCO instance or stuff JSON, COCO panoptic, stuffthingmaps."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from panocap.data.finder import File, Finder
from panocap.data.sources import Source
from panocap.io.containers import Container, json_files, open_container
from panocap.io.formats import Json
from panocap.regions.region import Region, stuff_regions
from panocap.regions.stuff import STUFF_NAMES, ZERO_BASED_STUFF
from panocap.runtime.errors import PanocapError

_MEMBERS = {"things": "instances_*.json", "stuff": "stuff_*.json"}
_NOT_STUFF = "other"  # COCO-Stuff's class 183: all things together.
_Reader = Callable[[int, int], list[Region]]


@dataclass(frozen=True)
class Annotated:
    """One photo's annotations. Masks are decoded on demand, since few may be wanted."""

    source: Path
    id: str
    file: str
    size: tuple[int, int] | None  # Width and height, where the file says.
    read: _Reader

    def regions(self, width: int, height: int) -> list[Region]:
        """The regions, for a photo of this size. Crowds are left out."""
        try:
            regions = self.read(*(self.size or (width, height)))
        except (KeyError, TypeError, ValueError, OSError) as error:
            raise PanocapError(
                f"{self.source}: an annotation of image {self.id} is not in COCO's format "
                f"({type(error).__name__}: {error}). Repair or remove it."
            ) from None
        for rows, columns in {tuple(region.mask["size"]) for region in regions}:
            if abs(columns / width - rows / height) > 0.02 * columns / width:
                raise PanocapError(
                    f"{self.source}: image {self.id} is annotated at {columns}x{rows}, but its "
                    f"photo is {width}x{height}. Use the photo that was annotated."
                )
        return regions


def match_annotations(
    paths: Sequence[Path], kind: str, source: Source, finder: Finder
) -> Iterator[tuple[File, Annotated]]:
    """The annotations of those photos that `finder` knows, each with its photo's file."""
    for annotated in read_annotations(paths, kind):
        if file := finder.find(*source.spellings(annotated.id, annotated.file)):
            yield file, annotated


def read_annotations(paths: Sequence[Path], kind: str) -> Iterator[Annotated]:
    """The annotated photos of one `kind`, things or stuff, in files of any of the formats."""
    for path in paths:
        if path.suffix.lower() != ".json":
            container = open_container(path)
            if not any(name.endswith(".json") for name in container.names):
                yield from _class_maps(container, kind)
                continue
        for source, content in json_files([path], _MEMBERS[kind]):
            try:
                yield from _coco(source, content, kind)
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                raise PanocapError(
                    f"{source} is not a COCO annotation file ({type(error).__name__}: {error}). "
                    "It needs `images` and `annotations` with masks."
                ) from None
            del content  # Before the next file is parsed: each can take gigabytes.


def _coco(source: Path, content: Json, kind: str) -> Iterator[Annotated]:
    categories = {str(category["id"]): category for category in content.get("categories") or []}
    by_image = defaultdict(list)
    for annotation in content["annotations"]:
        by_image[str(annotation["image_id"])].append(annotation)
    panoptic = any("segments_info" in annotation for annotation in content["annotations"][:1])
    pngs = _panoptic_pngs(source) if panoptic else None
    for image in content["images"]:
        id = str(image["id"])
        size = (int(image["width"]), int(image["height"])) if image.get("width") else None
        read = partial(_panoptic, pngs) if pngs else _objects
        yield Annotated(
            source,
            id,
            image.get("file_name", ""),
            size,
            partial(read, by_image[id], categories, kind),
        )


def _label(segment: Json, categories: Json, kind: str) -> str | None:
    """The segment's class, or None if it is a crowd or is not of this `kind`."""
    id = str(segment.get("category_id", "object"))
    category = categories.get(id, {})
    if category.get("isthing", kind == "things") != (kind == "things"):
        return None
    if kind == "things":
        return None if int(segment.get("iscrowd") or 0) else category.get("name") or id
    official = {**STUFF_NAMES, 183: _NOT_STUFF}.get(int(id), id) if id.isdigit() else id
    name = category.get("name") or official
    return None if name == _NOT_STUFF else name


def _objects(
    annotations: list[Json], categories: Json, kind: str, width: int, height: int
) -> list[Region]:
    return [
        Region.from_runs(label, kind, _runs(annotation, width, height), 1, _box(annotation))
        for annotation in annotations
        if (label := _label(annotation, categories, kind))
    ]


def _numbers(values: list[float | str]) -> list[float]:
    numbers = list(map(float, values))
    if not math.isfinite(sum(numbers)):
        raise ValueError("a coordinate is not finite")
    return numbers


def _box(annotation: Json) -> list[float] | None:
    if not annotation.get("bbox"):
        return None
    x, y, width, height = _numbers(annotation["bbox"])
    return [x, y, x + width, y + height]


def _runs(annotation: Json, width: int, height: int) -> Json:
    shape = annotation.get("segmentation") or []
    if isinstance(shape, dict):
        packed = isinstance(shape["counts"], str)
        return shape if packed else coco_mask.frPyObjects(shape, *shape["size"])
    # pycocotools takes a polygon of two points for a box. An object without one gets its box.
    polygons = [_numbers(polygon) for polygon in shape if len(polygon) >= 6]
    if not polygons:
        x, y, across, down = _numbers(annotation["bbox"])
        polygons = [[x, y, x + across, y, x + across, y + down, x, y + down]]
    return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))


def _panoptic_pngs(source: Path) -> Callable[[str], Image.Image]:
    """COCO keeps the PNGs of `x.json` in `x/` or `x.zip`."""
    places = [source.with_suffix(suffix) for suffix in ("", ".zip")]
    place = next((place for place in places if place.exists()), None)
    if place is None:
        raise PanocapError(f"{source} is in panoptic format. Put its PNGs in {places[0]}.")
    container = open_container(place)
    members = {PurePosixPath(name).name: name for name in container.names}
    return lambda name: Image.open(io.BytesIO(container.read(members.get(name, name))))


def _panoptic(
    png: Callable[[str], Image.Image], annotations: list[Json], categories: Json, kind: str, *_: int
) -> list[Region]:
    regions = []
    for annotation in annotations:
        colours = np.asarray(png(annotation["file_name"]).convert("RGB"), np.int32)
        ids = colours @ [1, 256, 256**2]
        for segment in annotation["segments_info"]:
            id = str(segment["category_id"])
            known = categories or {id: {"isthing": int(id) not in STUFF_NAMES}}
            if label := _label(segment, known, kind):
                regions.append(
                    Region.from_pixels(label, kind, ids == segment["id"], 1, _box(segment))
                )
    return regions


def _class_maps(container: Container, kind: str) -> Iterator[Annotated]:
    if kind == "things":
        raise PanocapError(
            f"{container.path} holds no JSON, and class maps cannot tell one thing from the next. "
            "For things, name a COCO instance or panoptic file."
        )

    def read(name: str, *_: int) -> list[Region]:
        classes = np.asarray(Image.open(io.BytesIO(container.read(name))))
        if classes.ndim != 2:
            raise ValueError("the PNG holds colours, not class ids")
        return stuff_regions(classes, ZERO_BASED_STUFF)

    for name in container.names:
        if name.lower().endswith(".png"):
            id = PurePosixPath(name).stem.rpartition("_")[2].lstrip("0") or "0"
            yield Annotated(container.path, id, PurePosixPath(name).stem, None, partial(read, name))
