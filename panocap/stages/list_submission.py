"""List the photos that COCO's test server wants captions for: all of val2014 and test2014."""

from dataclasses import replace
from pathlib import Path

from panocap.data.entries import write_captions
from panocap.data.images import read_images
from panocap.data.sources import coco
from panocap.errors import PanocapError, some


def run(part: str, index: Path, images: Path, captions: Path) -> None:
    read = coco.read if part == "val2014" else coco.read_unlabelled
    entries = [entry for entry in read(index) if part in entry.file]
    listed = {photo.id for photo in read_images(images)}
    if missing := [entry.file for entry in entries if entry.id not in listed]:
        raise PanocapError(
            f"The test server wants all of {part}, and {images} lacks {some(missing)}. "
            "Run without data.limit, and replace any bad photos."
        )
    write_captions(captions, (replace(e, split="test", references=[], tokens=[]) for e in entries))
