"""The self-critical reward: CIDEr-D in which the end of a caption counts as a word.

Without that, a caption gains by stopping at "with a": the n-grams match, and nothing objects.
"""

from collections.abc import Sequence

import numpy as np

from panocap.data.vocabulary import END
from panocap.metrics.cider import Cider


class Reward:
    def __init__(self, references: Sequence[Sequence[list[int]]]) -> None:
        self.cider = Cider([[[*caption, END] for caption in photo] for photo in references])

    def __call__(self, words: np.ndarray, photos: np.ndarray) -> np.ndarray:
        """`words` is [captions, max_words], padded with END. A row without END earns none."""
        lengths = (words != END).sum(1) + 1
        captions = [row[:length] for row, length in zip(words.tolist(), lengths, strict=True)]
        return self.cider.score(captions, photos)
