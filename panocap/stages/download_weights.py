"""Download the weights of a segmenter or a backbone, so that compute nodes can be offline."""

from pathlib import Path

from panocap.config import Recipe
from panocap.data.weights import locate
from panocap.files import write_text


def run(receipt: Path, names: list[str] | None = None, recipe: Recipe | None = None) -> None:
    if recipe:
        from panocap.features.backbones import weights_of

        names = [name] if (name := weights_of(recipe)) else []
    # The last part of a hub model's place is its revision.
    write_text(receipt, "".join(f"{name}\t{locate(name).name}\n" for name in names or []))
