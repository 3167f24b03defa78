"""Cards as HTML: on pages where pointing at a word lights its regions, and in a notebook."""

import base64
import io
import json
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from pycocotools import mask as coco_mask

from panocap.io.files import replacing
from panocap.io.formats import Json
from panocap.report.cards import Card, Failure, Masked, overlay, painted, resized

_PASSWORD = re.compile(r"(?<=\w:/)(/?)(?:[^/\s:]*:\S*|[^/\s]*)@")  # `Path` drops a URL's second /.
_QUERY = re.compile(r"(://[^\s?]*)\?\S*")  # A signed link has its secret here.
_WORD_START = r"""(?<![^\s'"(\[=,])"""
# Folders may have spaces in their names, so they run to the line's last separator.
_FOLDERS = re.compile(_WORD_START + r"(?:file:/|/|[A-Za-z]:[\\/]|\\\\)(?=\S)(?:.*[\\/])?")
_FAINTEST = 0.02  # A weight below this would not be seen.


def without_secrets(value: Any) -> Any:
    """Remove passwords and private folders from a text or nested settings, as pages are shared.

    A path outside the working folder keeps only its last name.
    """
    if isinstance(value, dict):
        return {without_secrets(key): without_secrets(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_secrets, value))
    if not isinstance(value, str):
        return value
    text = _QUERY.sub(r"\1", _PASSWORD.sub(r"\1", value))
    text = re.sub(_WORD_START + re.escape(f"{Path.cwd()}{os.sep}"), "", text)
    return _FOLDERS.sub(".../", text)


def write_captions(path: Path, cards: Iterable[Card | Failure]) -> None:
    """Each card is written as it comes, so any number of photos fits in memory."""
    write_page(path, "captions.html", title="Captions", cards=cards)


def notebook_html(card: Card | Failure) -> str:
    """It has no script and no style sheet, which a notebook may drop or apply to all its cells."""
    return TEMPLATES.get_template("notebook.html").render(card=card)


def write_page(path: Path, template: str, **values: object) -> None:
    # A file name that is not valid Unicode must not cost the user the page.
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(TEMPLATES.get_template(template).generate(values))


def inline(picture: Image.Image, kind: str, **options: Any) -> str:
    """The picture as a URL that holds it, so that a page is one file."""
    content = io.BytesIO()
    picture.save(content, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _shapes(card: Card) -> Json:
    """What the page's script draws. Masks stay run lengths until a word is pointed at."""
    shapes: Json = {}
    for name, regions in card.layers.items():
        if regions and regions[0].kind == "grid":
            whole = coco_mask.merge([region.mask for region in regions])
            scale = np.divide(card.picture.size, whole["size"][::-1])
            shapes[name] = {"box": (np.tile(scale, 2) * coco_mask.toBbox(whole)).round(1).tolist()}
            continue
        rows = [row for line in card.lines for row in line.weights.get(name, [])]
        most = np.max([np.zeros(len(regions)), *rows], 0)
        masks = [
            [region.label, _runs(region, card.picture.size)] if weight >= _FAINTEST else None
            for region, weight in zip(regions, most, strict=True)
        ]
        shapes[name] = {"masks": masks}
    return shapes


def _runs(region: Masked, size: tuple[int, int]) -> str:
    pixels = np.asfortranarray(resized(region.mask, size), np.uint8)
    return coco_mask.encode(pixels)["counts"].decode()


TEMPLATES = Environment(
    loader=PackageLoader("panocap.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters.update(
    inline=inline,
    overlay=overlay,
    painted=painted,
    shapes=_shapes,
    without_secrets=without_secrets,
    # Jinja's `tojson` leaves double quotes unescaped, which would end an attribute.
    json=partial(json.dumps, separators=(",", ":")),
)
