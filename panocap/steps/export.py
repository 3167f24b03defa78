"""From trained weights to a model file: an ensemble of them, and a method's decoding settings.

Training never sees those settings, so that a change of `decoding` costs no training.
"""

import shutil
from pathlib import Path

from panocap.config.loading import defaults
from panocap.config.schema import Decoding
from panocap.config.starting import model_header
from panocap.io.files import replacing


def combine_models(decoder: str, members: list[Path], model: Path) -> None:
    from panocap.models.ensemble import combine

    combine(members, trusted=decoder).write(model)


def export_model(decoding: Decoding, trained: Path, model: Path) -> None:
    if decoding.model_dump() == model_header(trained).get(
        "decoding", defaults().decoding.model_dump()
    ):
        # Not a link: Snakemake touches the output, which would make the input seem new.
        with replacing(model) as partial:
            shutil.copyfile(trained, partial)
        return
    from panocap.io.tensors import read_tensors, write_tensors  # These import PyTorch.
    from panocap.models.file import FORMAT

    header, tensors = read_tensors(trained, FORMAT)
    write_tensors(model, header | {"decoding": decoding.model_dump()}, tensors)
