"""From a data set's files to the image list, the captions and the vocabulary."""

from collections import Counter
from pathlib import Path

from panocap.config.schema import Data, Limit
from panocap.data.decoding import read_ahead
from panocap.data.entries import SPLITS, Entry, read_captions, select, write_captions
from panocap.data.finder import File, Finder
from panocap.data.photos import Photo, probe, read_images, roots_of, skipped_ids, write_images
from panocap.data.sources import Source, coco, load_source
from panocap.data.vocabulary import UNKNOWN, Vocabulary
from panocap.data.words import tokenise
from panocap.plan.cautions import Training
from panocap.regions.masks import match_annotations
from panocap.runtime.errors import PanocapError, bullets, some
from panocap.runtime.progress import log, track

_MANY_UNKNOWN = 0.1


def list_images(
    data: Data,
    limit: Limit | None,
    skip_bad: bool,
    index: Path,
    roots: list[Path],
    things: list[Path],
    stuff: list[Path],
    images: Path,
) -> None:
    """With no `limit`, `index` lists the test server's photos, which have no captions."""
    reader, finder = load_source(data), Finder.over(roots)
    listed = reader.read(index, finder, data) if limit else coco.read_unlabelled(index)
    entries = select(listed, dict(limit or {}), index)
    sizes = _annotated_sizes({"things": things, "stuff": stuff}, reader, finder)
    files = {entry.id: finder.find(*reader.spellings(entry.id, entry.file)) for entry in entries}
    missing = [entry.file for entry in entries if not files[entry.id]]
    if len(missing) == len(entries) or (missing and reader.COMPLETE and not skip_bad):
        raise PanocapError(
            f"{index} names photos that are not in {some(roots)}: {some(missing)}. Check the "
            "folder, or set data.skip_bad_photos to true to go on without them."
        )

    def attempt(entry: Entry) -> Photo | PanocapError | None:
        if not (file := files[entry.id]):
            return None
        try:
            return probe(entry.id, *file, reader.UPRIGHT and file not in sizes, sizes.get(file))
        except PanocapError as error:
            return error

    results = list(track(read_ahead(attempt, entries, 4), "photos checked", len(entries)))
    bad = [result for result in results if isinstance(result, PanocapError)]
    if bad and not skip_bad:
        raise PanocapError(
            f"These photos cannot be used:{bullets(bad)}\n"
            "Replace them, or set data.skip_bad_photos to true to go on without them."
        )
    for kind, faults in (("missing", missing), ("bad", bad)):
        if faults:
            log.warning(f"left out {len(faults):,} {kind} photo(s):{bullets(faults)}")
    photos = [result for result in results if isinstance(result, Photo)]
    write_images(images, photos, sorted(files.keys() - {photo.id for photo in photos}))
    log.info(f"{len(photos):,} photos")


def _annotated_sizes(
    annotations: dict[str, list[Path]], source: Source, finder: Finder
) -> dict[File, tuple[int, int] | None]:
    """Photos with masks keep the orientation in which the masks were drawn."""
    return {
        file: annotated.size
        for kind, paths in annotations.items()
        for file, annotated in match_annotations(paths, kind, source, finder)
    }


def split_captions(data: Data, raw: Path, images: Path, captions: Path) -> None:
    photos = read_images(images)
    finder = Finder.over(roots_of(photos))
    entries = select(load_source(data).read(raw, finder, data), dict(data.limit), raw)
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


def build_vocabulary(
    min_count: int, captions: Path, vocabulary: Path, from_nothing: bool = False
) -> None:
    texts = [tokens for entry in read_captions(captions, "train") for tokens in entry.tokens]
    words = Vocabulary.build(texts, min_count)
    if not words.words:
        raise PanocapError(
            f"No training word in {captions} occurs {min_count} times. Lower vocabulary.min_count."
        )
    ids = [id for text in texts for id in words.encode(text)]
    unknown = ids.count(UNKNOWN) / len(ids)
    log.info(f"{len(words.words):,} words, which leave {unknown:.1%} of the training text unknown")
    if unknown > _MANY_UNKNOWN:
        log.warning("that is a lot: a lower vocabulary.min_count would keep more words")
    words.write(vocabulary)
    for caution in Training(from_nothing, captions, vocabulary).cautions():
        log.warning(caution)
