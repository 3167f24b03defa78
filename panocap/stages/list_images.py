"""Find every photo that the data set names, and decode each once before the long work."""

from pathlib import Path

from panocap.config import Holdout, Limit
from panocap.data.entries import Entry, select
from panocap.data.finder import File, Finder
from panocap.data.images import Photo, probe, write_images
from panocap.data.pictures import read_ahead
from panocap.data.source import Source, load_source
from panocap.data.sources import coco
from panocap.errors import PanocapError, bullets, some
from panocap.progress import log, track
from panocap.regions.masks import match_annotations


def run(
    source: str,
    limit: Limit | None,
    skip_bad: bool,
    index: Path,
    roots: list[Path],
    holdout: Holdout,
    annotations: dict[str, list[Path]],
    images: Path,
) -> None:
    """With no `limit`, `index` lists the test server's photos, which have no captions."""
    reader, finder = load_source(source), Finder.over(roots)
    listed = reader.read(index, finder, holdout) if limit else coco.read_unlabelled(index)
    entries = select(listed, dict(limit or {}), index)
    sizes = _annotated_sizes(annotations, reader, finder)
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
