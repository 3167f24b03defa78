"""Karpathy's files of captions, tokens and splits."""

from collections.abc import Iterator
from pathlib import Path

from panocap.data.entries import Entry
from panocap.io.containers import json_files
from panocap.runtime.errors import PanocapError

_SPLITS = {"train": "train", "restval": "train", "val": "val", "test": "test"}


def read_karpathy(path: Path, name: str, id: str) -> Iterator[Entry]:
    """Read the file `name`, or the archive that holds it. `id` is the key of a photo's id."""
    for source, content in json_files([path], name):
        try:
            for image in content["images"]:
                sentences = image["sentences"]
                yield Entry(
                    image[id],
                    image["filename"],
                    _SPLITS[image["split"]],
                    [sentence["raw"] for sentence in sentences],
                    [" ".join(sentence["tokens"]) for sentence in sentences],
                )
        except (KeyError, TypeError) as error:
            raise PanocapError(
                f"{source} is not Karpathy's split, {name} ({type(error).__name__}: {error}). "
                "For other captions, see docs/own-data.md."
            ) from None
