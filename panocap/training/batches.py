"""Which photos, and which of their captions, go together in each step of an epoch."""

from dataclasses import dataclass

import numpy as np

from panocap.training.corpus import Corpus


@dataclass(frozen=True)
class Step:
    photos: np.ndarray  # Positions in the corpus.
    captions: list[list[str]]  # For each photo, those that it is trained on.


def by_photo(corpus: Corpus, size: int, most: int, random: np.random.Generator) -> list[Step]:
    """`size` photos a step, each with at most `most` of its captions."""
    order = random.permutation(corpus.train)
    captions = [_some(corpus.entries[photo].tokens, most, random) for photo in order]
    return [Step(order[i : i + size], captions[i : i + size]) for i in range(0, len(order), size)]


def by_length(corpus: Corpus, size: int, most: int, random: np.random.Generator) -> list[Step]:
    """`size` captions of similar length a step, as in "Show, Attend and Tell"."""
    pairs = [
        (photo, caption)
        for photo in corpus.train
        for caption in _some(corpus.entries[photo].tokens, most, random)
    ]
    order = np.argsort([caption.count(" ") for _, caption in pairs] + random.random(len(pairs)))
    buckets = [
        order[start : start + size] for start in random.permutation(range(0, len(order), size))
    ]
    return [
        Step(np.array([pairs[i][0] for i in bucket]), [[pairs[i][1]] for i in bucket])
        for bucket in buckets
    ]


def _some(captions: list[str], most: int, random: np.random.Generator) -> list[str]:
    if not 0 < most < len(captions):
        return captions[:most]
    return [captions[i] for i in random.permutation(len(captions))[:most]]
