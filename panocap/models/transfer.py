"""Starting from another model's weights, with another vocabulary."""

from pathlib import Path

from panocap.errors import PanocapError
from panocap.models.file import ModelFile


def transfer(old: ModelFile, new: ModelFile, path: Path) -> None:
    """Copy the weights of `old`, read from `path`. Words that only `new` has stay untrained."""

    def essentials(file: ModelFile) -> dict[str, object]:
        decoder = file.architecture.decoder.model_dump(exclude={"dropout"})
        return {
            "model": file.architecture.model,
            "attend": file.architecture.attend,
            **{f"decoder.{key}": value for key, value in decoder.items()},
            **{f"features.{key}": file.recipe["features"][key] for key in ("backbone", "pooling")},
            "feature width": file.width,
        }

    theirs, ours = essentials(old), essentials(new)
    if needs := [f"{key}: {value}" for key, value in theirs.items() if ours[key] != value]:
        raise PanocapError(f"To start from {path}, the method needs its {'; '.join(needs)}.")
    place = {token: row for row, token in enumerate(new.vocabulary.tokens)}
    rows = [place[token] for token in old.vocabulary.tokens]
    weights = new.model.state_dict()
    for name, tensor in old.model.state_dict().items():
        if name in new.model.PER_WORD:
            weights[name][rows] = tensor
        else:
            weights[name].copy_(tensor)
