"""All that needs the network."""

import os
from pathlib import Path

from panocap.config.schema import Limit
from panocap.data.decoding import decode, read_ahead
from panocap.data.entries import Entry, select
from panocap.data.sources import coco
from panocap.features.weights import network_digests
from panocap.io.download import Remote, download_file, fetch
from panocap.io.files import write_json, write_text
from panocap.io.formats import Json
from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import log, track

_CONNECTIONS = 8


def download(remote: Remote, store: Path, archive: Path) -> None:
    log.info(f"from {remote.url}")
    target = fetch(remote, store)
    archive.unlink(missing_ok=True)
    archive.symlink_to(os.path.relpath(target.resolve(), archive.parent.resolve()))


def download_photos(limit: Limit, index: Path, base: str, folder: Path, receipt: Path) -> None:
    entries = select(coco.read(index), dict(limit), index)
    folder.mkdir(parents=True, exist_ok=True)

    def get(entry: Entry) -> str:
        target = folder / Path(entry.file).name
        if not target.exists():
            part = "train2014" if "train2014" in target.name else "val2014"
            download_file(Remote(f"{base}/{part}/{target.name}"), target, sound=_is_picture)
        return f"{target.name}\n"

    names = track(read_ahead(get, entries, _CONNECTIONS), "photos", len(entries))
    write_text(receipt, "".join(names))


def _is_picture(path: Path) -> bool:
    """Single photos have no published checksums."""
    try:
        decode(path.read_bytes())
    except PanocapError:
        return False
    return True


def download_weights(recipe: Json, receipt: Path) -> None:
    write_json(receipt, network_digests(recipe))
