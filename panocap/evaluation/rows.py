"""What the tables say: each method's scores over its seeds, the papers' own, and a claim's test."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pandas as pd

from panocap.evaluation.scores import METRICS, Scores
from panocap.evaluation.statistics import difference, intervals
from panocap.io.formats import Json
from panocap.runtime.errors import PanocapError, some
from panocap.training.metrics import cut_off_share

_NAMES = ("dataset", "method", "stage", "images")
_INTERVAL = "95% interval"

# The papers' own figures, in the order of METRICS.
# Cai et al., "Panoptic Segmentation-Based Attention for Image Captioning" (Applied Sciences 10(1),
# 391, 2020), has the DetectionAtt, InstanceSegAtt and PanopticSegAtt rows in its Tables 1 and 3.
# Xu et al., "Show, Attend and Tell" (ICML 2015), has the Soft- and Hard-Attention rows. Its BLEU
# is without the brevity penalty, and its METEOR is rounded here to one decimal.
_QUOTED: dict[tuple[str | None, str], Json] = {
    ("coco", "table1"): {
        "Soft-Attention": (70.7, 49.2, 34.4, 24.3, "", 23.9, ""),
        "Hard-Attention": (71.8, 50.4, 35.7, 25.0, "", 23.0, ""),
        "DetectionAtt": (77.1, 60.4, 45.4, 33.7, 55.6, 26.3, 112.3),
        "InstanceSegAtt": (77.9, 61.4, 46.7, 34.9, 56.3, 27.0, 117.3),
        "PanopticSegAtt (w/o Dual-Attend)": (78.2, 61.8, 46.9, 34.9, 56.4, 26.9, 118.2),
        "PanopticSegAtt": (78.1, 61.7, 47.1, 35.3, 56.6, 27.3, 119.4),
    },
    ("coco", "table3"): {
        "DetectionAtt": (76.9, 61.0, 45.5, 35.7, 57.0, 26.6, 112.2),
        "InstanceSegAtt": (78.4, 62.6, 48.3, 37.0, 57.5, 27.2, 117.8),
        "PanopticSegAtt": (79.2, 63.8, 49.5, 38.1, 58.2, 27.6, 120.9),
    },
    ("flickr8k", "table1"): {
        "Soft-Attention": (67.0, 44.8, 29.9, 19.5, "", 18.9, ""),
        "Hard-Attention": (67.0, 45.7, 31.4, 21.3, "", 20.3, ""),
    },
}


def by_row(paths: Sequence[Path], rows: int | Sequence[int]) -> list[Sequence[Path]]:
    """Each row's seeds. A rule's inputs are one flat list, row after row.

    `rows` is each row's count of seeds, or the number of rows if all have the same.
    """
    counts = [len(paths) // rows for _ in range(rows)] if isinstance(rows, int) else rows
    return [paths[start:end] for start, end in pairwise(accumulate(counts, initial=0))]


def read_seeds(paths: Sequence[Path]) -> list[Scores]:
    return [Scores.read(path) for path in paths]


def cider_table(seeds: Sequence[Scores]) -> np.ndarray:
    """[seeds, images], x100."""
    return np.array([list(seed.ciders().values()) for seed in seeds])


def score_columns(plugins: Sequence[str]) -> list[str]:
    """The columns of a table of scores, with these plug-in metrics after the built-in ones."""
    metrics = [*METRICS, *plugins]
    spread = [f"{metric} {part}" for metric in metrics for part in ("sd", "low", "high")]
    columns = [*_NAMES, *metrics, "seeds", "words", "distinct", "cut_off", *spread]
    if taken := [name for name in plugins if [*columns, _INTERVAL].count(name) > 1]:
        raise PanocapError(
            f"The tables already have a column called {some(taken)}. "
            "Give the metric another name under `metrics` in the config."
        )
    return columns


def measures(seeds: Sequence[Scores], plugins: Mapping[str, np.ndarray]) -> Json:
    """Unrounded scores, x100 and averaged over seeds. What cannot be computed is left out.

    `plugins` has each plug-in metric's [seeds, images] values.
    """
    images = len(seeds[0].images)
    row: Json = {"images": images, "seeds": len(seeds)}
    if not images:
        return row
    captions = [[image["caption"] for image in seed.images] for seed in seeds]
    words = [caption.split() for own in captions for caption in own]
    row["words"] = fmean(map(len, words))
    shares = {
        "distinct": fmean(len(set(own)) / images for own in captions),
        "cut_off": cut_off_share(words),
    }
    by_seed = {metric: [seed.corpus[metric] for seed in seeds] for metric in METRICS}
    by_seed |= {metric: values.mean(1).tolist() for metric, values in plugins.items()}
    bounds = intervals(seeds, list(plugins.values()))
    for (metric, values), low, high in zip(by_seed.items(), *bounds, strict=True):
        shares[metric] = fmean(values)
        if len(seeds) > 1:
            shares[f"{metric} sd"] = stdev(values)
        if images > 1:
            shares |= {f"{metric} low": low, f"{metric} high": high}
    return row | {key: 100 * share for key, share in shares.items()}


def brief(table: pd.DataFrame, decimals: int) -> pd.DataFrame:
    """A table of scores for people: each score with its spread, and CIDEr with its interval.

    A table read from a CSV must keep its two decimals: rounded twice, 45.152 would end as 45.1.
    """

    def joined(separator: str, *columns: str) -> list[str]:
        rows = table[list(columns)].apply(pd.to_numeric).to_numpy()
        return [separator.join(f"{x:.{decimals}f}" for x in row if pd.notna(x)) for row in rows]

    shown = table[list(_NAMES)].copy()
    for metric in (column for column in table if f"{column} sd" in table):
        shown[metric] = joined(" ± ", metric, f"{metric} sd")
        if metric == "CIDEr":
            shown[_INTERVAL] = joined(" to ", "CIDEr low", "CIDEr high")
    return shown


def with_quoted(shown: pd.DataFrame, whole: str | None, name: str) -> pd.DataFrame:
    """A `brief` table, and below it those of its methods that a paper reports on the same data.

    `whole` names a whole public data set, and `name` is the table's.
    """
    quoted = [
        {"method": method, "stage": "quoted", **dict(zip(METRICS, figures, strict=True))}
        for method, figures in _QUOTED.get((whole, name), {}).items()
        if method in set(shown["method"])
    ]
    return pd.DataFrame([*shown.to_dict("records"), *quoted], dtype=object).fillna("")


def comparison(better: Sequence[Scores], worse: Sequence[Scores]) -> Json:
    """The difference in CIDEr, x100. Both have the same images in the same order."""
    row: Json = {"images": len(better[0].images), "seeds": len(better)}
    if row["images"] < 2:
        return row | {"verdict": "too few images"}
    return row | verdict_on(cider_table(better), cider_table(worse))


def verdict_on(ours: np.ndarray, theirs: np.ndarray, lower_is_better: bool = False) -> Json:
    """The cells of a claim's test, from two [seeds, images] tables."""
    found = difference(ours, theirs)
    bounds = {"difference": found.mean, "low": found.low, "high": found.high}
    row = {key: f"{value:.2f}" for key, value in bounds.items()}
    return row | {"p": f"{found.p:.3g}", "verdict": found.verdict(lower_is_better)}
