"""The model file: everything that it takes to caption a photo, with no config."""

from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from pydantic import ValidationError

from panocap.config.schema import Architecture
from panocap.data.vocabulary import Vocabulary
from panocap.io.formats import Format, Json
from panocap.io.tensors import read_tensors, write_tensors
from panocap.models.base import Model
from panocap.runtime.errors import PanocapError

FORMAT = Format("model", 1, "Copy it again from where it was made, or delete it and train again.")


@dataclass(frozen=True)
class ModelFile:
    model: Model
    architecture: Architecture
    vocabulary: Vocabulary
    width: int  # Of a feature vector.
    recipe: Json  # `features`, and the `segmenters` for things and stuff.
    training: Json = field(default_factory=dict)  # For the record: stage, seed, epoch, precision.

    @classmethod
    def new(
        cls, architecture: Architecture, vocabulary: Vocabulary, width: int, recipe: Json
    ) -> "ModelFile":
        # Imported by name, so that editing one model retrains only the methods that use it.
        build = import_module(f"panocap.models.{architecture.model}").build
        model = build(architecture, width, len(vocabulary))
        return cls(model, architecture, vocabulary, width, recipe)

    def write(self, path: Path) -> None:
        header = FORMAT.header(
            architecture=self.architecture.model_dump(),
            words=self.vocabulary.words,
            width=self.width,
            recipe=self.recipe,
            training=self.training,
        )
        write_tensors(path, header, self.model.state_dict())

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        header, tensors = read_tensors(path, FORMAT)
        try:
            architecture = Architecture.model_validate(header["architecture"])
        except ValidationError:
            raise FORMAT.damaged(path, "this panocap does not know its architecture") from None
        file = cls.new(architecture, Vocabulary(header["words"]), header["width"], header["recipe"])
        file.model.load_state_dict(tensors)
        file.model.eval()
        file.training.update(header["training"])
        return file


def views_of(architecture: Architecture) -> list[str]:
    return sorted({view for head in architecture.attend for view in head})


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
