"""Turning text into words and back, in any script."""

import re
import unicodedata
from collections.abc import Iterable

# Scripts written without spaces (kana, Han). Each character counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_CHARACTER = re.compile(f"([{_UNSPACED}])")
_GAP = re.compile(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_WORD = re.compile(r"[^ '-]+(?:['-][^ '-]+)*")


def space_out(text: str) -> str:
    return _CHARACTER.sub(r" \1 ", text)


def tokenise(text: str) -> list[str]:
    """Lower-case words without punctuation. Hyphens and apostrophes stay inside a word."""
    text = space_out(unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'"))
    # Letters, numbers and marks: `\w` would break Indic and Thai words at their vowel signs.
    kept = (c if c in "'-" or unicodedata.category(c)[0] in "LNM" else " " for c in text)
    return _WORD.findall("".join(kept))


def join(words: Iterable[str]) -> str:
    return _GAP.sub("", " ".join(words))
