"""A photo with its captions, in which each phrase shares a colour with its masks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from PIL import Image, ImageColor
from pycocotools import mask as coco_mask
from scipy.ndimage import binary_erosion

from panocap.data.chunks import Phrase
from panocap.data.user_images import Input, load
from panocap.data.words import join, space_out
from panocap.io.formats import Json

# All are light enough for black text, on a white page or a dark one.
PALETTE = ("#ffd21f", "#35d6f5", "#ff82dc", "#92e03c", "#ff9440", "#b8a2ff", "#5cf0b8", "#ff8a8a")
_TINT = 85  # Of 255. It is faint, since a caption may well name the region's own colour.
_PHOTO_SIDE = 480


class Masked(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def mask(self) -> Json: ...


@dataclass(frozen=True)
class Tie:
    """The places of a phrase's words in its caption, and what they point at."""

    places: range
    regions: Sequence[Masked]
    colour: str


@dataclass(frozen=True)
class Line:
    """A caption. `weights` has a [words, regions] table for each layer that it lights."""

    words: Sequence[str]
    weights: Mapping[str, np.ndarray]
    ties: Sequence[Tie]
    label: str = ""

    @property
    def text(self) -> str:
        return join(self.words)

    def spans(self) -> Iterator[tuple[range, str | None]]:
        """The caption in order: each tied phrase with its colour, and each other word alone."""
        starts, place = {tie.places.start: tie for tie in self.ties}, 0
        while place < len(self.words):
            tie = starts.get(place)
            places = tie.places if tie else range(place, place + 1)
            yield places, tie.colour if tie else None
            place = places.stop

    def gap(self, place: int) -> str:
        """What comes before a word. Some scripts have no spaces."""
        pair = self.words[max(0, place - 1) : place + 1]
        return "" if join(pair) == "".join(pair) else " "

    def weights_of(self, place: int) -> dict[str, list[float]]:
        return {layer: table[place].round(3).tolist() for layer, table in self.weights.items()}


@dataclass(frozen=True)
class Card:
    """A photo at the size to show it, its lists of regions by name, and its captions."""

    title: str
    picture: Image.Image
    layers: Mapping[str, Sequence[Masked]]
    lines: Sequence[Line]
    references: Sequence[str] = ()
    scores: Sequence[float] = ()  # One for each line, by which a gallery sorts its cards.


@dataclass(frozen=True)
class Failure:
    title: str
    error: str


def result_card(result: Any, photo: Input | None = None, side: int = _PHOTO_SIDE) -> Card | Failure:
    """Of a `panocap.api.Result`. One that has no path needs its `photo`."""
    title = result.path or ""
    picture = result.error or load(title if photo is None else photo)[1]
    if not isinstance(picture, Image.Image):
        return Failure(title, str(picture))
    # The caption has the capital and the full stop that its words lack.
    words, regions = space_out(result.caption).split(), result.regions
    layers, weights = {}, {}
    if result.words:
        if len(words) != len(result.words):
            words = [word.text for word in result.words]
        table = np.array([word.weights for word in result.words])
        for kind in dict.fromkeys(region.kind for region in regions):
            places = [place for place, region in enumerate(regions) if region.kind == kind]
            layers[kind], weights[kind] = [regions[place] for place in places], table[:, places]
    line = Line(words, weights, tied(result.phrases, regions))
    return Card(title, thumbnail(picture, side), layers, [line])


def tied(phrases: Sequence[Phrase], regions: Sequence[Masked]) -> list[Tie]:
    """Phrases that point at the same regions get one colour, and one that points at none, none."""
    colours: dict[frozenset[int], str] = {}
    return [
        Tie(
            range(phrase.start, phrase.end),
            [regions[place] for place in phrase.regions],
            colours.setdefault(frozenset(phrase.regions), PALETTE[len(colours) % len(PALETTE)]),
        )
        for phrase in phrases
        if phrase.regions
    ]


def thumbnail(picture: Image.Image, side: int) -> Image.Image:
    picture = picture.copy()
    picture.thumbnail((side, side))
    return picture


def resized(mask: Json, size: tuple[int, int]) -> np.ndarray:
    """[height, width], true inside. Interpolation keeps a coarse mask's edge free of steps."""
    levels = Image.fromarray(255 * coco_mask.decode(mask))
    return np.asarray(levels.resize(size, Image.Resampling.BILINEAR)) > 127


def overlay(ties: Sequence[Tie], size: tuple[int, int]) -> Image.Image:
    """Each phrase's masks, tinted and outlined on a clear ground.

    Smaller masks lie over larger ones, but inside their outlines. So a shirt shows on its wearer,
    and a group still shows when its members cover it.
    """
    distinct = {(tie.colour, *sorted(map(id, tie.regions))): tie for tie in ties}.values()
    masks = [
        (np.any([resized(region.mask, size) for region in tie.regions], 0), tie.colour)
        for tie in distinct
    ]
    # Index 0 is clear, an odd one is a tint, and the next is its outline.
    indices, outlined = np.zeros(size[::-1], np.uint8), np.zeros(size[::-1], bool)
    for mask, colour in sorted(masks, key=lambda pair: -pair[0].sum()):
        mask &= ~outlined
        outline = mask & ~binary_erosion(mask, iterations=max(1, round(max(size) / 200)))
        indices[mask] = 1 + 2 * PALETTE.index(colour)
        indices[outline] += 1
        outlined |= outline
    picture = Image.fromarray(indices)
    levels = [(*ImageColor.getrgb(colour), alpha) for colour in PALETTE for alpha in (_TINT, 255)]
    picture.putpalette([0, 0, 0, 0, *(level for entry in levels for level in entry)], "RGBA")
    return picture


def painted(picture: Image.Image, ties: Sequence[Tie]) -> Image.Image:
    """The photo under its overlay, which is drawn at twice the size for smooth outlines."""
    over = overlay(ties, (2 * picture.width, 2 * picture.height)).convert("RGBA").reduce(2)
    return Image.alpha_composite(picture.convert("RGBA"), over).convert("RGB")
