"""What a caption's phrases say of the photo, beyond their embeddings. For English only."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from panocap.data.nouns import stem
from panocap.data.words import tokenise

Span = tuple[int, int]  # A start and an end, in characters.

_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNTS = {name: n for n, word in enumerate(_NUMBERS, 1) for name in (word, str(n))} | {"both": 2}
_DETERMINERS = re.compile(
    "^(?:(?:an?|the|this|that|these|those|his|her|its|their|my|our|your|some|several|many|few|"
    rf"multiple|various|numerous|another|other|each|all|at least|of|\d+|{'|'.join(_COUNTS)}) )+"
)
_SIDE = re.compile(
    r"[^.!?;]*?\b(?:(?:on|to|at|in|towards?) the (?:\w+[ -])?(left|right)|(left|right)most)\b", re.I
)
# A sentence ends at a line break, or at a stop that does not close an abbreviation or a number.
_SENTENCE = re.compile(
    r"\S.*?(?:(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!\bMrs)(?<!\b[ei]\.[ge])(?<!^\d)"
    r"[.!?]+[\"\u201d')]*(?=\s)|$)",
    re.M,
)


@dataclass(frozen=True)
class Claim:
    noun: str  # In lower case and without determiners, so that its repeats are equal.
    is_plural: bool = False
    count: int | None = None
    side: int = 0  # -1 for "on the left", and 1 for "on the right".
    is_joined: bool = False  # To the next phrase, as "a man" is in "a man in a hat".

    @property
    def prompt(self) -> str:
        article = "" if self.is_plural else "an " if self.noun[:1] in "aeiou" else "a "
        return f"a photo of {article}{self.noun}"


def bare(phrase: str) -> str:
    return _DETERMINERS.sub("", " ".join(tokenise(phrase)))


def claim_of(phrase: str, side: int = 0, is_joined: bool = False) -> Claim:
    words = tokenise(phrase) or [""]
    is_plural = stem(words[-1]) != re.sub("ie$", "y", words[-1].removesuffix("'s"))
    count = next((_COUNTS[word] for word in words[:-1] if word in _COUNTS), None)
    return Claim(bare(phrase), is_plural or (count or 0) > 1, count, side, is_joined)


def claims_of(text: str, spans: Sequence[Span]) -> list[Claim]:
    claims = []
    for (start, end), after in zip(spans, [*(span[0] for span in spans[1:]), None], strict=False):
        place = _SIDE.match(text[start:after])
        side = 0 if not place else -1 if (place[1] or place[2]).lower() == "left" else 1
        is_joined = after is not None and bool(re.fullmatch(r"[ ']*(\w+ +){0,2}", text[end:after]))
        claims.append(claim_of(text[start:end], side, is_joined))
    return claims


def sentences(text: str) -> list[Span]:
    return [match.span() for match in _SENTENCE.finditer(text)]


def pruned(text: str, absent: Sequence[Span]) -> str:
    """The text without the sentences that hold any of these phrases. Paragraphs stay apart."""
    kept, gap, done = "", "", 0
    for start, end in sentences(text):
        gap, done = max(gap, text[done:start], key=lambda g: (g.count("\n"), len(g))), end
        if not any(first < end and start < last for first, last in absent):
            kept, gap = kept + gap * bool(kept) + text[start:end], ""
    return kept if absent else text
