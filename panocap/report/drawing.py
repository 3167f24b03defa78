"""A result as one picture: the photo, its masks, and the caption in their colours."""

from collections.abc import Iterator
from typing import Any

from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from panocap.data.user_images import Input
from panocap.report.cards import Failure, Line, painted, result_card
from panocap.runtime.errors import PanocapError


def draw_result(result: Any, photo: Input | None = None, width: int = 640) -> Image.Image:
    """Of a `panocap.api.Result`. The font has Latin, Greek and Cyrillic letters."""
    card = result_card(result, photo, side=2 * width)
    if isinstance(card, Failure):
        raise PanocapError(f"{card.title or 'The photo'} cannot be drawn: {card.error}")
    [line], height = card.lines, max(1, round(width * card.picture.height / card.picture.width))
    size = max(12, width // 28)
    font, margin, leading = ImageFont.truetype(findfont("DejaVu Sans"), size), size / 2, 1.6 * size
    words = list(_set(line, font, width - 2 * margin))

    rows = 1 + max((row for row, *_ in words), default=0)
    picture = Image.new("RGB", (width, round(height + margin + rows * leading)), "white")
    picture.paste(painted(card.picture.resize((width, height)), line.ties))
    pen, pad = ImageDraw.Draw(picture), size / 9
    for row, left, text, colour in words:
        x, y = margin + left, height + margin / 2 + (row + 0.5) * leading
        if colour:
            box = x - pad, y - 0.68 * size, x + font.getlength(text) + pad, y + 0.68 * size
            pen.rounded_rectangle(box, size / 5, colour)
        pen.text((x, y), text, "black", font, anchor="lm")
    return picture


def _set(
    line: Line, font: ImageFont.FreeTypeFont, room: float
) -> Iterator[tuple[int, float, str, str | None]]:
    """The row, left edge, text and colour of each piece. A phrase is cut where its row is full."""
    row, x = 0, 0.0
    for places, colour in line.spans():
        x += font.getlength(line.gap(places.start)) * 1.3
        text = ""
        for place in places:
            word = line.words[place]
            longer = text + line.gap(place) + word if text else word
            if x + font.getlength(longer) > room and (x or text):
                if text:
                    yield row, x, text, colour
                row, x, longer = row + 1, 0.0, word
            text = longer
        yield row, x, text, colour
        x += font.getlength(text)
