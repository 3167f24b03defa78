"""Copy a result of the active data set to the top of `results/`."""

import shutil
from pathlib import Path

from panocap.files import replacing


def run(result: Path, published: Path) -> None:
    with replacing(published) as partial:
        shutil.copyfile(result, partial)
