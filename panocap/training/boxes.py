"""Teaching by boxes: which of a photo's regions fit each phrase of its training captions."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from panocap.features import KIND_OF
from panocap.io.formats import Format, read_lines

FORMAT = Format("matches", 1)
BoxLabels = list[tuple[int, int]]  # A word's position in its caption, and a slot that fits its box.


class Matches:
    """A record has a photo's `counts` of regions by kind, and for each caption its phrases.

    A phrase is the place of its last word, and the positions of the regions that fit, by kind.
    """

    def __init__(self, path: Path, views: Sequence[str]) -> None:
        kinds = [KIND_OF[view] for view in views]
        self.labels = {
            (record["id"], caption): _labels(phrases, record["counts"], kinds)
            for record in read_lines(path, FORMAT)
            for caption, phrases in record["captions"].items()
        }

    def of(self, id: str, caption: str) -> BoxLabels:
        return self.labels.get((id, caption), [])


def _labels(phrases: list, counts: Mapping[str, int], kinds: Sequence[str]) -> BoxLabels:
    """A head's slots hold its views one after another."""
    labels, first = [], 0
    for kind in kinds:
        labels += [(last, first + index) for last, fitting in phrases for index in fitting[kind]]
        first += counts[kind]
    return labels
