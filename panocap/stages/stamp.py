"""Putting a method's decoding settings into its model file.

Training never sees them, so that a change of `decoding` costs this step and no training.
"""

import shutil
from pathlib import Path

from panocap.config.loading import defaults
from panocap.config.schema import Decoding
from panocap.io.files import replacing


def stamp_model(decoding: Decoding, trained: Path, model: Path) -> None:
    if decoding == defaults().decoding:
        # Not a link: Snakemake touches the output, which would make the input seem new.
        with replacing(model) as partial:
            shutil.copyfile(trained, partial)
        return
    from panocap.io.tensors import read_tensors, write_tensors  # These import PyTorch.
    from panocap.models.file import FORMAT

    header, tensors = read_tensors(trained, FORMAT)
    write_tensors(model, header | {"decoding": decoding.model_dump()}, tensors)
