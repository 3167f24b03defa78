"""Teaching by boxes: which of a photo's regions fit each phrase of its training captions."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from panocap.features import KIND_OF
from panocap.io.formats import Format, read_lines

FORMAT = Format("matches", 1)
Marks = list[tuple[int, int]]  # A word's place in its caption, and a slot that is right for it.


class Matches:
    """A record has a photo's `counts` of regions by kind, and for each caption its phrases.

    A phrase is the place of its last word, and the positions of the regions that fit, by kind.
    """

    def __init__(self, path: Path, views: Sequence[str]) -> None:
        kinds = [KIND_OF[view] for view in views]
        self.marks = {
            (record["id"], caption): _marks(phrases, record["counts"], kinds)
            for record in read_lines(path, FORMAT)
            for caption, phrases in record["captions"].items()
        }

    def of(self, id: str, caption: str) -> Marks:
        return self.marks.get((id, caption), [])


def _marks(phrases: list, counts: Mapping[str, int], kinds: Sequence[str]) -> Marks:
    """A head's slots hold its views one after another."""
    marks, first = [], 0
    for kind in kinds:
        marks += [(last, first + index) for last, fitting in phrases for index in fitting[kind]]
        first += counts[kind]
    return marks
