"""Captions that stop in mid-phrase, the known failure of self-critical training. English only."""

from collections.abc import Sequence

_DANGLING = frozenset(
    [
        "a",
        "an",
        "the",
        "and",
        "or",
        "of",
        "in",
        "on",
        "at",
        "to",
        "with",
        "for",
        "by",
        "from",
        "is",
        "are",
        "his",
        "her",
        "their",
        "its",
    ]
)


def cut_off_share(captions: Sequence[Sequence[str]]) -> float:
    return sum(bool(words) and words[-1] in _DANGLING for words in captions) / max(1, len(captions))
