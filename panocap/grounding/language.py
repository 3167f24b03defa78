"""Telling whether one caption is English. The grounder would find any other's phrases absent."""

import re
from collections.abc import Callable

_ENGLISH = re.compile(r"\b(?:the|of|and|with|is|are|on|at|his|her|its|by|for|from|this)\b")
# The commonest words of captions in other languages with Latin letters.
_FOREIGN = re.compile(
    r"\b(?:un[aeo]?|um|uma|ein|eine[mnr]?|een|ett?|en|el|la|los|las|les?|il|de[lmnrs]?|du|das|het|"
    r"dos|deux|zwei|con|com|em|sur|sul|sulla|nel|avec|dans|auf|mit|und|im|op|och|og|på|na|ve|bir|"
    r"di|yang|dan|và|jest)\b"
)


def is_english(text: str, pieces_of: Callable[[str], list[str]]) -> bool:
    """True unless the text shows otherwise, which one or two words in Latin letters seldom do.

    `pieces_of` is a tokenizer for English, which cuts up the words that it does not know.
    """
    words = re.findall(r"[^\W\d_]+", text := text.lower())
    english, foreign = (len(pattern.findall(text)) for pattern in (_ENGLISH, _FOREIGN))
    unknown, letters = sum(len(pieces_of(word)) > 1 for word in words), "".join(words)
    return not (
        sum(letter > "\u024f" for letter in letters) > len(letters) / 2
        or (foreign > english and foreign + unknown > 0.4 * len(words))
        or (not english and "a" not in words and unknown > max(2, 0.6 * len(words)))
    )
