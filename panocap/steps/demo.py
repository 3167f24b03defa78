"""Write the demo's scenes as COCO's own archives, so that the demo runs the very same rules."""

import io
import json
import re
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from panocap.config.schema import Limit
from panocap.data.demo import HEIGHT, SHAPES, WIDTH, Scene, draw_scene
from panocap.data.entries import read_captions
from panocap.data.words import tokenise
from panocap.io.files import replacing, write_text
from panocap.io.formats import Json

_DEFAULT_COUNT = 100
_SERVER_PHOTOS = 8


def generate_demo(limit: Limit, archives: list[Path]) -> None:
    counts = {split: count or _DEFAULT_COUNT for split, count in limit} | {"": _SERVER_PHOTOS}
    members: dict[str, dict[str, bytes | Json]] = defaultdict(dict)
    things: Json = {"images": [], "annotations": []}
    things["categories"] = [{"id": id, "name": name} for id, name in enumerate(SHAPES, 1)]
    stuff: Json = {"images": things["images"], "annotations": []}
    karpathy, unlabelled = [], []
    for block, (split, count) in enumerate(counts.items(), 1):
        for id in range(block * 10**6, block * 10**6 + count):
            scene = draw_scene(id)
            restval = split == "train" and id % 4 == 0
            folder = (
                "train2014"
                if split == "train" and not restval
                else "val2014"
                if split
                else "test2014"
            )
            name = f"COCO_{folder}_{id:012}.jpg"
            scene.picture.save(content := io.BytesIO(), "JPEG", quality=90)
            members[folder][f"{folder}/{name}"] = content.getvalue()
            image = {"id": id, "file_name": name, "width": WIDTH, "height": HEIGHT}
            things["images"].append(image)
            _annotate(scene, id, things["annotations"], stuff["annotations"])
            if not split:
                unlabelled.append(image)
                continue
            sentences = [{"raw": raw, "tokens": tokenise(raw)} for raw in scene.captions]
            place = {"filepath": folder, "filename": name, "split": "restval" if restval else split}
            karpathy.append({"cocoid": id, **place, "sentences": sentences})

    members["caption_datasets"]["dataset_coco.json"] = {"images": karpathy}
    members["annotations_trainval2014"]["annotations/instances_train2014.json"] = things
    members["stuff_annotations_trainval2017"]["annotations/stuff_train2017.json"] = stuff
    members["image_info_test2014"]["annotations/image_info_test2014.json"] = {"images": unlabelled}
    for path in archives:
        with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, member in members[path.stem].items():
                # A ZipInfo has a fixed date, so the same scenes give the same bytes.
                archive.writestr(
                    zipfile.ZipInfo(name),
                    member if isinstance(member, bytes) else json.dumps(member),
                )


def _annotate(scene: Scene, id: int, things: list[Json], stuff: list[Json]) -> None:
    def add(annotations: list[Json], category: int, mask: np.ndarray, **more: object) -> None:
        runs = coco_mask.encode(np.asfortranarray(mask, np.uint8))
        shape = {"size": runs["size"], "counts": runs["counts"].decode()}
        ids = {"id": len(annotations) + 1, "image_id": id, "category_id": category}
        annotations.append({**ids, "segmentation": shape, "iscrowd": 0, **more})

    for shape, box, mask in scene.things:
        add(things, list(SHAPES).index(shape) + 1, mask, bbox=box)
    for category, mask in scene.stuff.items():
        add(stuff, category, mask)


def generate_phrases(prefix: str, captions: Path, phrases: Path, synonyms: Path) -> None:
    """In the form of a user's own phrases. `prefix` is the demo's in a join."""
    lines = []
    for entry in (entry for entry in read_captions(captions) if entry.id.startswith(prefix)):
        scene = draw_scene(int(entry.id.removeprefix(prefix)))
        ground, sky = (Image.fromarray(mask).getbbox() for mask in scene.stuff.values())
        for caption in scene.captions:
            # Every caption names all of the shapes, in the order in which they were drawn.
            names = re.findall(rf"\ba \w+ (?:{'|'.join(SHAPES)})\b", caption, re.I)
            found = [
                {"text": name, "type": "shapes", "boxes": [[x, y, x + width, y + height]]}
                for name, (_, (x, y, width, height), _) in zip(names, scene.things, strict=True)
            ]
            for pattern, box in ((r"\bthe \w+", ground), (r"\ba \w+ sky", sky)):
                if name := re.search(pattern, caption, re.I):
                    found.append({"text": name[0], "type": "scene", "boxes": [box]})
            lines.append(json.dumps({"image": entry.file, "caption": caption, "phrases": found}))
    write_text(phrases, "".join(f"{line}\n" for line in lines))
    write_text(synonyms, "".join(f"{shape}\n" for shape in SHAPES))
