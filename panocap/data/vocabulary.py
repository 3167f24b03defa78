"""The words that a model can write, and their ids."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from panocap.io.formats import Format

FORMAT = Format("vocabulary", 1)
END = 0  # Also starts a caption, and pads one.
UNKNOWN = 1
_SPECIAL = ["<end>", "<unk>"]


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)  # Without the special tokens.
        self.tokens = _SPECIAL + self.words
        self.ids = {word: id for id, word in enumerate(self.words, len(_SPECIAL))}

    @classmethod
    def build(cls, captions: Iterable[str], min_count: int) -> "Vocabulary":
        counts = Counter(word for caption in captions for word in caption.split())
        common = (word for word, count in counts.items() if count >= min_count)
        return cls(sorted(common, key=lambda word: (-counts[word], word)))

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, caption: str) -> list[int]:
        return [self.ids.get(word, UNKNOWN) for word in caption.split()]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[id] for id in takewhile(lambda id: id != END, ids)]

    def write(self, path: Path) -> None:
        FORMAT.write(path, words=self.words)

    @classmethod
    def read(cls, path: Path) -> "Vocabulary":
        return cls(FORMAT.read(path)["words"])
