"""Download an archive into the shared store, and link to it from the data set's folder.

Snakemake deletes a job's outputs before each attempt. Here that costs a link, not 13 GB.
"""

import os
from pathlib import Path

from panocap.data.download import Remote, fetch
from panocap.progress import log


def run(remote: Remote, store: Path, archive: Path) -> None:
    log.info(f"from {remote.url}")
    target = fetch(remote, store)
    archive.unlink(missing_ok=True)
    archive.symlink_to(os.path.relpath(target.resolve(), archive.parent.resolve()))
