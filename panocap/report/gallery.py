"""The test photos with all that is known of each: regions, captions, scores and attention."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panocap.config.schema import Recipe
from panocap.data.entries import read_captions
from panocap.data.photos import Photo, read_images, read_subset
from panocap.evaluation.scores import Scores
from panocap.io.formats import read_lines
from panocap.models.attended import FORMAT as ATTENTION
from panocap.regions.file import read_regions
from panocap.regions.geometry import boxed, grid_cells
from panocap.regions.region import Region


@dataclass(frozen=True)
class Shown:
    """A method as the figures show it: at its last stage, and with the first seed."""

    key: str
    name: str
    stage: str
    recipe: Recipe

    @property
    def label(self) -> str:
        return f"{self.name}, {self.stage}"


@dataclass(frozen=True)
class Caption:
    method: Shown
    words: list[str]
    cider: float  # x100
    weights: dict[str, np.ndarray]  # For each view, [words, regions].


@dataclass(frozen=True)
class Example:
    photo: Photo
    dense: bool
    references: list[str]
    things: list[Region]
    stuff: list[Region]
    captions: dict[str, Caption]  # By the method's key.

    def regions(self, view: str, method: Shown) -> list[Region]:
        if view == "grid":
            scale = 256 / max(self.photo.width, self.photo.height)
            width, height = (
                max(1, round(side * scale)) for side in (self.photo.width, self.photo.height)
            )
            return grid_cells((width, height), method.recipe)
        if view == "boxes":
            return list(map(boxed, self.things))
        return self.stuff if view == "stuff" else self.things


@dataclass(frozen=True)
class Sources:
    """The files of a gallery. `scores` and `attention` have one for each method."""

    images: Path
    captions: Path
    dense: Path
    things: list[Path]
    stuff: list[Path]
    scores: list[Path]
    attention: list[Path]


def read_gallery(methods: Sequence[Shown], files: Sources) -> list[Example]:
    references = {entry.id: entry.references for entry in read_captions(files.captions, "test")}
    things, stuff = (
        {id: found for path in paths for id, found in read_regions(path, kind) if id in references}
        for kind, paths in (("things", files.things), ("stuff", files.stuff))
    )
    captions: dict[str, dict[str, Caption]] = {id: {} for id in references}
    for method, scores, attention in zip(methods, files.scores, files.attention, strict=True):
        ciders = Scores.read(scores).ciders()
        for record in read_lines(attention, ATTENTION):
            weights = {view: np.array(table) for view, table in record["weights"].items()}
            caption = Caption(method, record["words"], ciders[record["id"]], weights)
            captions[record["id"]][method.key] = caption
    photos, dense = read_images(files.images), set(read_subset(files.dense)["ids"])
    return [
        Example(
            p,
            p.id in dense,
            references[p.id],
            things.get(p.id, []),
            stuff.get(p.id, []),
            captions[p.id],
        )
        for p in photos
        if p.id in references
    ]
