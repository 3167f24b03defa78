"""Joining the files of several sources. A photo's id becomes `<source>/<its own id>`.

Every stage gets the `sources`' keys, and in `parts` a file for each of them.
"""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

from panocap.data.entries import SPLITS, read_captions, write_captions
from panocap.data.photos import Photo, read_images, skipped_ids, write_images
from panocap.data.phrases import Phrases
from panocap.evaluation.hallucination import OBJECTS
from panocap.evaluation.scores import Scores, rescore
from panocap.regions.file import as_record, read_recipe, read_regions, write_regions
from panocap.runtime.errors import PanocapError, some
from panocap.runtime.progress import log


def join_images(sources: list[str], parts: list[Path], images: Path) -> None:
    pairs = list(zip(sources, parts, strict=True))
    photos = [replace(p, id=f"{key}/{p.id}") for key, part in pairs for p in read_images(part)]
    write_images(images, photos, [f"{key}/{id}" for key, part in pairs for id in skipped_ids(part)])


def join_captions(
    sources: list[str], flickr: list[str], parts: list[Path], images: Path, captions: Path
) -> None:
    """A photo that one source withholds is not trained on through another.

    `flickr` are the sources whose files are named by Flickr's ids.
    """
    photos = {photo.id: photo for photo in read_images(images)}
    entries = [
        (key, replace(entry, image_id=f"{key}/{entry.id}"))
        for key, part in zip(sources, parts, strict=True)
        for entry in read_captions(part)
    ]
    marks = {entry.id: _marks(photos[entry.id], key in flickr) for key, entry in entries}
    withheld = {(key, mark) for key, e in entries if e.split != "train" for mark in marks[e.id]}
    leaked = {
        entry.id
        for key, entry in entries
        if entry.split == "train"
        and any(
            (other, mark) in withheld for other in {*sources} - {key} for mark in marks[entry.id]
        )
    }
    if leaked:
        log.warning(
            f"left out {len(leaked):,} training photo(s), which another source has for validation "
            f"or testing: {some(sorted(leaked))}"
        )
    kept = [entry for _, entry in entries if entry.id not in leaked]
    if not (counts := Counter(entry.split for entry in kept))["train"]:
        raise PanocapError("That leaves no photo for training. Give the sources the same splits.")
    write_captions(captions, kept)
    log.info(", ".join(f"{counts[split]:,} {split}" for split in SPLITS))


def _marks(photo: Photo, from_flickr: bool) -> list[str]:
    """What a photo is known by. Flickr8k and Flickr30k share photos, but not their bytes."""
    number = re.match(r"\d+", PurePosixPath(photo.name).name) if from_flickr else None
    return [photo.sha256, *([number[0]] if number else [])]


def join_masks(sources: list[str], parts: list[Path], masks: Path) -> None:
    records = (
        as_record(f"{key}/{id}", regions)
        for key, part in zip(sources, parts, strict=True)
        for id, regions in read_regions(part)
    )
    write_regions(masks, read_recipe(parts[0]), records)


def join_phrases(sources: list[str], parts: list[Path], phrases: Path) -> None:
    each = dict(zip(sources, map(Phrases.read, parts), strict=True))
    sentences = {f"{key}/{id}": own for key in each for id, own in each[key].sentences.items()}
    classes = sorted({name for part in each.values() for name in part.classes})
    Phrases(sentences, classes, sum(part.left_out for part in each.values())).write(phrases)


def join_objects(sources: list[str], parts: list[Path], objects: Path) -> None:
    photos = {
        f"{key}/{id}": names
        for key, part in zip(sources, parts, strict=True)
        for id, names in OBJECTS.read(part)["photos"].items()
    }
    OBJECTS.write(objects, photos=photos)


def score_source(source: str, joined: Path, scores: Path) -> None:
    """CIDEr's document frequencies then come from this source's references alone."""
    images = Scores.read(joined).images
    rescore([image for image in images if image["id"].startswith(f"{source}/")]).write(scores)
