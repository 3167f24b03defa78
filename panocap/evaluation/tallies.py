"""Measures that are no mean over photos, kept as each photo's counts.

A photo with six phrases weighs more than one with two, and F1 is a mean over classes. The
jackknife turns either into a value for each photo, to which the usual paired test applies.
"""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from panocap.io.formats import Format, read_header, read_lines, write_lines

FORMAT = Format("tallies", 1)
F1 = ("F1_all", "F1_loc")
# What is counted for each class of F1. A word is shared if caption and reference both have it.
CLASS_COUNTS = ("written", "written shared", "written right", "wanted", "wanted shared", "found")


@dataclass
class Tally:
    """One photo's part in each measure."""

    id: str
    ratios: dict[str, list[float]] = field(default_factory=dict)  # Numerator and denominator.
    classes: dict[str, list[int]] = field(default_factory=dict)  # In the order of CLASS_COUNTS.

    def add(self, measure: str, amount: float, of: float = 1) -> None:
        before = self.ratios.get(measure, [0, 0])
        self.ratios[measure] = [before[0] + float(amount), before[1] + of]

    def count(self, name: str, what: str, amount: int = 1) -> None:
        counts = self.classes.setdefault(name, [0] * len(CLASS_COUNTS))
        counts[CLASS_COUNTS.index(what)] += int(amount)


@dataclass(frozen=True)
class Tallies:
    photos: list[Tally]
    left_out: int = 0  # Photos of the split that have no annotations.

    def write(self, path: Path) -> None:
        write_lines(path, FORMAT.header(left_out=self.left_out), map(vars, self.photos))

    @classmethod
    def read(cls, path: Path) -> "Tallies":
        photos = [Tally(**record) for record in read_lines(path, FORMAT)]
        return cls(photos, read_header(path, FORMAT)["left_out"])

    def counts(self, measure: str) -> np.ndarray:
        """[photos, 2] for a ratio, and [photos, classes, CLASS_COUNTS] for F1."""
        if measure not in F1:
            return np.array([photo.ratios.get(measure, [0, 0]) for photo in self.photos], float)
        names = sorted({name for photo in self.photos for name in photo.classes})
        places = {name: place for place, name in enumerate(names)}
        table = np.zeros((len(self.photos), len(names), len(CLASS_COUNTS)))
        for row, photo in zip(table, self.photos, strict=True):
            for name, counts in photo.classes.items():
                row[places[name]] = counts
        return table

    def value(self, measure: str) -> float:
        """Unscaled. NaN if there was nothing to measure, which is not a score of zero."""
        return float(_from_totals(measure, self.counts(measure).sum(0)))

    def by_photo(self, measure: str) -> np.ndarray:
        """The jackknife's pseudo-values, moved so that their mean is the measure itself.

        They are NaN if the measure rests on a single photo.
        """
        counts = self.counts(measure)
        without = _from_totals(measure, counts.sum(0) - counts)
        return self.value(measure) + (len(counts) - 1) * (without.mean() - without)


def _from_totals(measure: str, totals: np.ndarray) -> np.ndarray:
    if measure not in F1:
        return _ratio(totals[..., 0], totals[..., 1], np.nan)
    written, written_shared, right, wanted, wanted_shared, found = np.moveaxis(totals, -1, 0)
    # Both means run over all classes of the references, as in Zhou et al.'s scorer. So a class
    # that the model never writes lowers F1_loc too.
    classes = (wanted > 0).sum(-1)
    if measure == "F1_loc":
        written, wanted = written_shared, wanted_shared
    precision, recall = _ratio(right, written, 0).sum(-1), _ratio(found, wanted, 0).sum(-1)
    return _ratio(_ratio(2 * precision * recall, precision + recall, 0), classes, np.nan)


def _ratio(above: np.ndarray, below: np.ndarray, otherwise: float) -> np.ndarray:
    return np.divide(above, below, out=np.full(np.shape(above), otherwise, float), where=below > 0)
