"""Pages on which pointing at a word lights the regions that it attended to."""

import base64
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from pycocotools import mask as coco_mask

from panocap.io.files import replacing
from panocap.io.formats import Json

COLOURS = {"things": (255, 150, 0), "stuff": (40, 160, 255)}
_PHOTO_SIDE = 480


class Masked(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def mask(self) -> Json: ...


@dataclass(frozen=True)
class Line:
    """A caption. `weights` has a [words, regions] table for each layer that it lights."""

    words: Sequence[str]
    weights: Mapping[str, np.ndarray]
    label: str = ""

    def weights_of(self, word: int) -> dict[str, list[float]]:
        return {layer: table[word].tolist() for layer, table in self.weights.items()}


@dataclass(frozen=True)
class Card:
    """A photo at the size to show it, its lists of regions by name, and its captions."""

    title: str
    picture: Image.Image
    layers: Mapping[str, Sequence[Masked]]
    lines: Sequence[Line]
    references: Sequence[str] = ()
    scores: Sequence[float] = ()  # One for each line, by which a gallery sorts its cards.

    @property
    def text(self) -> str:
        """What a gallery's search looks through."""
        words = (word for line in self.lines for word in line.words)
        return " ".join([self.title, *words, *self.references]).lower()


@dataclass(frozen=True)
class Failure:
    title: str
    error: str


def caption_card(
    title: str,
    picture: Image.Image,
    regions: Sequence[Masked],
    words: Sequence[str],
    weights: Sequence[Sequence[float]],
) -> Card:
    """A card with one caption, whose words each have a weight for every region."""
    kinds = np.array([region.kind for region in regions], str)
    table = np.array(weights).reshape(len(words), len(regions))
    layers = {kind: [r for r in regions if r.kind == kind] for kind in dict.fromkeys(kinds)}
    line = Line(words, {kind: table[:, kinds == kind] for kind in layers})
    return Card(title, thumbnail(picture, _PHOTO_SIDE), layers, [line])


def write_captions(path: Path, cards: Iterable[Card | Failure]) -> None:
    """Each card is written as it comes, so any number of photos fits in memory."""
    write_page(path, "captions.html", title="Captions", cards=cards)


def write_page(path: Path, template: str, **values: object) -> None:
    # A file name that is not valid Unicode must not cost the user the page.
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(TEMPLATES.get_template(template).generate(values))


def thumbnail(picture: Image.Image, side: int) -> Image.Image:
    picture = picture.copy()
    picture.thumbnail((side, side))
    return picture


def inline(picture: Image.Image, kind: str, **options: Any) -> str:
    """The picture as a URL that holds it, so that a page is one file."""
    content = io.BytesIO()
    picture.save(content, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _tinted(region: Masked, size: tuple[int, int]) -> Image.Image:
    mask = Image.fromarray(coco_mask.decode(region.mask)).resize(size, Image.Resampling.NEAREST)
    mask.putpalette((0, 0, 0, *COLOURS[region.kind]))
    return mask


def _extent(regions: Sequence[Masked]) -> tuple[float, ...]:
    """Left, top, width and height of all the regions together, in percent of the photo."""
    whole = coco_mask.merge([region.mask for region in regions])
    return tuple(100 * coco_mask.toBbox(whole) / np.tile(whole["size"][::-1], 2))


TEMPLATES = Environment(
    loader=PackageLoader("panocap.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(
    inline=inline,
    tinted=_tinted,
    extent=_extent,
    # Jinja's `tojson` leaves double quotes unescaped, which would end an attribute.
    json=partial(json.dumps, separators=(",", ":")),
)
