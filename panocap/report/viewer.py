"""A page on which pointing at a word lights the regions that it attended to."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from panocap.io.formats import Json

COLOURS = {"things": (255, 150, 0), "stuff": (40, 160, 255)}
HINT = (
    "<p>Point at a word, or reach it with Tab, to light what the model attended to: "
    "things in orange, stuff in blue, and the grid in white.</p>"
)
END = "</main>\n</html>\n"


class Masked(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def mask(self) -> Json: ...


def start(title: str) -> str:
    head = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    return f"{head}<title>{escape(title)}</title>\n<h1>{escape(title)}</h1>\n"


def figure(
    title: str,
    picture: Image.Image,
    layers: Mapping[str, Sequence[Masked]],
    captions: str,
    side: int = 480,
    **data: object,
) -> str:
    """`layers` are lists of regions by name, and `captions` is HTML with `words` in it."""
    picture = picture.copy()
    picture.thumbnail((side, side))
    masks = "".join(_layer(name, regions, picture.size) for name, regions in layers.items())
    return (
        f'<figure{_data(**data)}><div class="frame"><img class="photo" alt="{escape(title)}" '
        f'src="{inline(picture, "jpeg", quality=75)}">{masks}</div>'
        f"<figcaption><output></output>{captions}<small>{escape(title)}</small></figcaption></figure>\n"
    )


def words(texts: Sequence[str], weights: Mapping[str, np.ndarray]) -> str:
    """`weights` has a [words, regions] table for each of the figure's layers that it lights."""
    return " ".join(
        f'<button class="word"{_data(weights={n: t[i].tolist() for n, t in weights.items()})}>'
        f"{escape(text)}</button>"
        for i, text in enumerate(texts)
    )


def failure(title: str, error: str) -> str:
    return f'<figure><p class="error">{escape(error)}</p><small>{escape(title)}</small></figure>\n'


def inline(picture: Image.Image, kind: str, **options: Any) -> str:
    picture.save(content := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _layer(name: str, regions: Sequence[Masked], size: tuple[int, int]) -> str:
    if regions and regions[0].kind == "grid":  # One canvas of a pixel a cell, which CSS smooths.
        whole = coco_mask.merge([region.mask for region in regions])
        box = 100 * coco_mask.toBbox(whole) / np.tile(whole["size"][::-1], 2)
        place = "left:{:.1f}%;top:{:.1f}%;width:{:.1f}%;height:{:.1f}%".format(*box)
        return f'<canvas{_data(layer=name)} style="{place}"></canvas>'
    return "".join(
        f'<img class="mask" alt=""{_data(layer=name, label=region.label)} '
        f'src="{inline(_tinted(region, size), "png", transparency=0)}">'
        for region in regions
    )


def _tinted(region: Masked, size: tuple[int, int]) -> Image.Image:
    mask = Image.fromarray(coco_mask.decode(region.mask)).resize(size, Image.Resampling.NEAREST)
    mask.putpalette((0, 0, 0, *COLOURS[region.kind]))
    return mask


def _data(**values: object) -> str:
    texts = {
        name: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        for name, value in values.items()
    }
    return "".join(f' data-{name}="{escape(text)}"' for name, text in texts.items())
