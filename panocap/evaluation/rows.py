"""The figures in a row of a table: a method's scores over its seeds, or a claim's test."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

from panocap.evaluation.scores import METRICS, Scores
from panocap.evaluation.statistics import difference, intervals
from panocap.io.formats import Json
from panocap.training.metrics import cut_off_share

_SHAPE = ("words", "distinct", "cut_off")
_SPREAD = [f"{metric} {part}" for metric in METRICS for part in ("sd", "low", "high")]


def by_row(paths: Sequence[Path], rows: int) -> list[Sequence[Path]]:
    """Each row's seeds. A rule's inputs are one flat list, row after row."""
    return [paths[row * len(paths) // rows : (row + 1) * len(paths) // rows] for row in range(rows)]


def read_seeds(paths: Sequence[Path]) -> list[Scores]:
    return [Scores.read(path) for path in paths]


def cider_table(seeds: Sequence[Scores]) -> np.ndarray:
    """[seeds, images], x100."""
    return np.array([list(seed.ciders().values()) for seed in seeds])


def measures(seeds: Sequence[Scores]) -> Json:
    """Unrounded scores, x100 and averaged over seeds. What was not computed is empty."""
    images = len(seeds[0].images)
    row = {"images": images, **dict.fromkeys(METRICS, ""), "seeds": len(seeds)}
    row |= dict.fromkeys([*_SHAPE, *_SPREAD], "")
    if not images:
        return row
    captions = [[image["caption"] for image in seed.images] for seed in seeds]
    words = [caption.split() for own in captions for caption in own]
    row["words"] = fmean(map(len, words))
    shares = {
        "distinct": fmean(len(set(own)) / images for own in captions),
        "cut_off": cut_off_share(words),
    }
    for metric, low, high in zip(METRICS, *intervals(seeds), strict=True):
        values = [seed.corpus[metric] for seed in seeds]
        shares[metric] = fmean(values)
        if len(seeds) > 1:
            shares[f"{metric} sd"] = stdev(values)
        if images > 1:
            shares |= {f"{metric} low": low, f"{metric} high": high}
    return row | {key: 100 * share for key, share in shares.items()}


def to_hundredths(row: Json) -> Json:
    return {key: f"{cell:.2f}" if isinstance(cell, float) else cell for key, cell in row.items()}


def comparison(better: Sequence[Scores], worse: Sequence[Scores]) -> Json:
    """The difference in CIDEr, x100. Both have the same images in the same order."""
    row: Json = {"images": len(better[0].images), "seeds": len(better)}
    if row["images"] < 2:
        empty = dict.fromkeys(("difference", "low", "high", "p"), "")
        return row | empty | {"verdict": "too few images"}
    found = difference(cider_table(better), cider_table(worse))
    bounds = {"difference": found.mean, "low": found.low, "high": found.high}
    return row | to_hundredths(bounds) | {"p": f"{found.p:.3g}", "verdict": found.verdict()}


def brief(row: Json, decimals: int) -> Json:
    """A row of `measures` for people: each score with its spread, and CIDEr's interval.

    A row read from a CSV must keep its two decimals: rounded twice, 45.152 would end as 45.1.
    """

    def joined(separator: str, *keys: str) -> str:
        return separator.join(f"{float(row[key]):.{decimals}f}" for key in keys if row[key] != "")

    cells = {key: row[key] for key in ("method", "stage", "images")}
    cells |= {metric: joined(" ± ", metric, f"{metric} sd") for metric in METRICS}
    return cells | {"95% interval": joined(" to ", "CIDEr low", "CIDEr high")}
