"""Copy a result of the active data set to the top of `results/`."""

import shutil
from pathlib import Path

from panocap.io.files import replacing


def publish(result: Path | list[Path], published: Path) -> None:
    """Several files become a folder."""
    with replacing(published) as partial:
        if isinstance(result, Path):
            shutil.copyfile(result, partial)
            return
        partial.mkdir()
        for path in result:
            shutil.copyfile(path, partial / path.name)
