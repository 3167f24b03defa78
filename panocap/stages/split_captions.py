"""Give each listed photo its split, its references and its training tokens."""

from collections import Counter
from pathlib import Path

from panocap.config import Holdout, Limit
from panocap.data.entries import SPLITS, select, write_captions
from panocap.data.finder import Finder
from panocap.data.images import read_images, roots_of, skipped_ids
from panocap.data.source import load_source
from panocap.data.words import tokenise
from panocap.errors import PanocapError, some
from panocap.progress import log


def run(
    source: str, limit: Limit, holdout: Holdout, raw: Path, images: Path, captions: Path
) -> None:
    photos = read_images(images)
    finder = Finder.over(roots_of(photos))
    entries = select(load_source(source).read(raw, finder, holdout), dict(limit), raw)
    listed = {photo.id for photo in photos}
    if new := {entry.id for entry in entries} - listed - set(skipped_ids(images)):
        raise PanocapError(
            f"{raw} names photos that {images} does not: {some(sorted(new))}. "
            "Run again with `--forcerun download list_images`."
        )
    entries = [entry for entry in entries if entry.id in listed and entry.references]
    for entry in entries:
        entry.tokens = entry.tokens or [" ".join(tokenise(text)) for text in entry.references]
    counts = Counter(entry.split for entry in entries)
    if empty := [split for split in SPLITS if not counts[split]]:
        raise PanocapError(
            f"{raw} leaves no photo for {' or '.join(empty)}. Add photos, give each a split, "
            "or raise data.holdout."
        )
    write_captions(captions, entries)
    log.info(", ".join(f"{counts[split]:,} {split}" for split in SPLITS))
