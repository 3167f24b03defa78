"""A photo with its captions, cut into the phrases and words that point at its regions."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from PIL import Image

from panocap.data.chunks import Phrase
from panocap.data.user_images import Input, load
from panocap.data.words import tokenise
from panocap.io.formats import Json

_PHOTO_SIDE = 800
_FAINTEST = 0.05  # A weight below this would not be seen.


class Masked(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def mask(self) -> Json: ...


@dataclass(frozen=True)
class Piece:
    """A stretch of a caption, and the masks that it lights, each with a strength from 0 to 1."""

    text: str
    kind: str = ""  # "phrase", "word", or empty for text that cannot be pointed at.
    masks: Sequence[tuple[Json, float]] = ()
    number: int = 0  # Phrases with the same regions share a number. One without regions has 0.
    present: float | None = None  # If the phrase was checked. Without masks, it was judged absent.


@dataclass(frozen=True)
class Line:
    pieces: Sequence[Piece]
    label: str = ""

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


@dataclass(frozen=True)
class Card:
    title: str
    picture: Image.Image
    lines: Sequence[Line]
    things: Sequence[str] = ()  # What the segmenter found, whether or not a caption names it.
    references: Sequence[str] = ()
    scores: Sequence[float] = ()  # One for each line, by which a page may sort its cards.
    support: float | None = None


@dataclass(frozen=True)
class Failure:
    title: str
    error: str


def result_card(result: Any, photo: Input | None = None) -> Card | Failure:
    """Of a `panocap.api.Result`. One that has no path needs its `photo`."""
    title, regions = result.path or "", result.regions
    picture = result.error or load(title if photo is None else photo)[1]
    if not isinstance(picture, Image.Image):
        return Failure(title, str(picture))
    weights = np.array([word.weights for word in result.words])
    if result.support is None:
        line = Line(list(pieces(result.caption, result.phrases, regions, weights)))
    else:
        line = Line(list(_checked_pieces(result.caption, result.phrases, regions)))
    # The parts and groups that a segmenter adds are not classes of object.
    labels = {region.label.removesuffix(" group") for region in regions if region.kind == "things"}
    return Card(
        title,
        thumbnail(picture, _PHOTO_SIDE),
        [line],
        sorted(labels - {"part"}),
        support=result.support,
    )


def _checked_pieces(
    caption: str, phrases: Sequence[Phrase], regions: Sequence[Masked]
) -> Iterator[Piece]:
    numbers: dict[frozenset[int], int] = {frozenset(): 0}
    done = 0
    for phrase in phrases:
        start, end = phrase.span or (0, 0)
        if start >= done:  # The user's own spans may overlap.
            number = numbers.setdefault(frozenset(phrase.regions), len(numbers))
            masks = [(regions[index].mask, 1) for index in phrase.regions]
            yield Piece(caption[done:start])
            yield Piece(caption[start:end], "phrase", masks, number, phrase.present)
            done = end
    yield Piece(caption[done:])


def pieces(
    caption: str, phrases: Sequence[Phrase], regions: Sequence[Masked], weights: np.ndarray
) -> Iterator[Piece]:
    """The caption as it is written. `weights` is [words, regions], and may have no rows."""
    spans = list(word_spans(caption))
    if len(weights) not in (0, len(spans)):  # A data set's own tokens may hold punctuation.
        spans = [match.span() for match in re.finditer(r"\S+", caption)]
    if not regions or len(weights) not in (0, len(spans)):
        spans = []
    starts = {phrase.start: phrase for phrase in phrases if phrase.end <= len(spans)}
    numbers: dict[frozenset[int], int] = {frozenset(): 0}
    place = done = 0
    while place < len(spans):
        phrase = starts.get(place)
        after = phrase.end if phrase else place + 1
        start, end = max(done, spans[place][0]), spans[after - 1][1]
        yield Piece(caption[done:start])
        if phrase:
            number = numbers.setdefault(frozenset(phrase.regions), len(numbers))
            masks = [(regions[index].mask, 1) for index in phrase.regions]
            yield Piece(caption[start:end], "phrase", masks, number)
        elif len(weights):
            yield Piece(caption[start:end], "word", _attended(regions, weights[place]))
        else:
            yield Piece(caption[start:end])
        place, done = after, end
    yield Piece(caption[done:])


def word_spans(caption: str) -> Iterator[tuple[int, int]]:
    """Where each word of `tokenise(caption)` starts and ends in the caption."""
    for match in re.finditer(r"\S+", caption):
        for count in range(1, len(tokenise(match[0])) + 1):
            start, end = _span(match[0], count)
            yield match.start() + start, match.start() + end


def _span(text: str, count: int) -> tuple[int, int]:
    """Tokenising changes letters, so the word number `count` is found by cutting the text short."""
    words, cuts = tokenise(text)[:count], range(len(text) + 1)
    begun = bisect_left(cuts, count, key=lambda cut: len(tokenise(text[:cut])))
    whole = bisect_left(cuts, True, begun, key=lambda cut: tokenise(text[:cut])[:count] == words)
    return begun - 1, whole


def _attended(regions: Sequence[Masked], weights: np.ndarray) -> list[tuple[Json, float]]:
    """A grid spreads its weight thinly, so its most attended cell gets the full strength."""
    is_cell = np.array([region.kind == "grid" for region in regions])
    strengths = np.where(is_cell, weights / weights[is_cell].max(initial=1e-9), weights)
    seen = np.flatnonzero(strengths >= _FAINTEST).tolist()
    return [(regions[index].mask, round(float(strengths[index]), 2)) for index in seen]


def thumbnail(picture: Image.Image, side: int) -> Image.Image:
    picture = picture.copy()
    picture.thumbnail((side, side))
    return picture
