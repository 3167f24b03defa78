"""Download a subset of COCO photo by photo, instead of 20 GB of archives."""

from pathlib import Path

from panocap.config import Limit
from panocap.data.download import Remote, download
from panocap.data.entries import Entry, select
from panocap.data.pictures import decode, read_ahead
from panocap.data.sources import coco
from panocap.errors import PanocapError
from panocap.files import write_text
from panocap.progress import track

_CONNECTIONS = 8


def run(limit: Limit, index: Path, base: str, folder: Path, receipt: Path) -> None:
    entries = select(coco.read(index), dict(limit), index)
    folder.mkdir(parents=True, exist_ok=True)

    def get(entry: Entry) -> str:
        target = folder / Path(entry.file).name
        if not target.exists():
            part = "train2014" if "train2014" in target.name else "val2014"
            download(Remote(f"{base}/{part}/{target.name}"), target, sound=_is_picture)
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
