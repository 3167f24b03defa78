"""The training and validation photos: their features, and their captions as word ids."""

from collections.abc import Sequence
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
