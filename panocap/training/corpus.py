"""The training and validation photos, and which of them go together in each step of an epoch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from panocap.data.entries import Entry, read_captions
from panocap.data.vocabulary import END, Vocabulary
from panocap.features.bank import Bank


class Corpus:
    """`train` and `val` are positions in `entries` and in `bank` alike."""

    def __init__(
        self, captions: Path, stores: Sequence[Path], views: Sequence[str], device: torch.device
    ) -> None:
        self.entries = read_captions(captions, "train", "val")
        self.bank = Bank(stores, [entry.id for entry in self.entries], views, device)
        splits = np.array([entry.split for entry in self.entries])
        self.train, self.val = np.flatnonzero(splits == "train"), np.flatnonzero(splits == "val")

    def word_counts(self, vocabulary: Vocabulary) -> torch.Tensor:
        """How often each token occurs in the training captions, END included."""
        captions = (caption for photo in self.train for caption in self.entries[photo].tokens)
        ids = np.fromiter((id for text in captions for id in (*vocabulary.encode(text), END)), int)
        return torch.from_numpy(np.bincount(ids, minlength=len(vocabulary)))

    def references(self, photos: np.ndarray, vocabulary: Vocabulary) -> list[list[list[int]]]:
        """Uncut captions to score against. A rare word gets an id that no model can write."""
        ids = dict(vocabulary.ids)
        specials = len(vocabulary) - len(ids)

        def encode(entry: Entry) -> list[list[int]]:
            return [
                [ids.setdefault(word, len(ids) + specials) for word in caption.split()]
                for caption in entry.tokens
            ]

        return [encode(self.entries[photo]) for photo in photos]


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
