"""A page on which pointing at a word lights the regions that it attended to."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from PIL import Image
from pycocotools import mask as coco_mask

_SIDE = 480
_COLOURS = {"things": (255, 150, 0), "stuff": (40, 160, 255)}
END = "</main>\n</html>\n"


def start() -> str:
    return Path(__file__).with_suffix(".html").read_text(encoding="utf-8")


def figure(title: str, picture: Image.Image, regions: Sequence[Any], words: Sequence[Any]) -> str:
    """`regions` have a label, a kind and a mask. `words` have a text and a weight per region."""
    picture = picture.copy()
    picture.thumbnail((_SIDE, _SIDE))
    masks = "".join(
        f'<img class="mask" alt="" data-label="{escape(region.label)}" '
        f'src="{_inline(_tinted(region, picture.size), "png", transparency=0)}">'
        for region in regions
    )
    buttons = " ".join(
        f'<button class="word" data-weights="{word.weights}">{escape(word.text)}</button>'
        for word in words
    )
    return (
        f'<figure><div class="frame"><img class="photo" alt="{escape(title)}" '
        f'src="{_inline(picture, "jpeg", quality=80)}">{masks}</div>'
        f"<figcaption>{buttons}<output></output><small>{escape(title)}</small></figcaption></figure>\n"
    )


def failure(title: str, error: str) -> str:
    return f'<figure><p class="error">{escape(error)}</p><small>{escape(title)}</small></figure>\n'


def _tinted(region: Any, size: tuple[int, int]) -> Image.Image:
    mask = Image.fromarray(coco_mask.decode(region.mask)).resize(size, Image.Resampling.NEAREST)
    mask.putpalette((0, 0, 0, *_COLOURS[region.kind]))
    return mask


def _inline(picture: Image.Image, kind: str, **options: Any) -> str:
    picture.save(content := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
