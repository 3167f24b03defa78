"""Intervals and paired tests, by resampling images.

BLEU and METEOR are not means over images, so their counts are resampled and scored anew. CIDEr
keeps the document frequencies of the whole split.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from panocap.evaluation import meteor
from panocap.evaluation.scores import METRICS, Scores
from panocap.training.metrics import bleu

RESAMPLES = 2000
LEVEL = 0.95


def resampled(scores: Scores, counts: np.ndarray) -> np.ndarray:
    """[resamples, metrics], for [resamples, images] times that each image is drawn."""

    def total(key: str) -> np.ndarray:
        return counts @ np.array([image[key] for image in scores.images], float)

    rouge, cider = (total(key) / counts.sum(1) for key in ("ROUGE-L", "CIDEr"))
    aligned = counts @ meteor.additive([image["meteor"] for image in scores.images])
    return np.column_stack([bleu(total("bleu")), rouge, meteor.score_totals(aligned), cider])


def intervals(seeds: Sequence[Scores], plugins: Sequence[np.ndarray] = ()) -> np.ndarray:
    """[2, metrics]: the percentile bootstrap's bounds on the mean over these seeds.

    `plugins` are the [seeds, images] values of further metrics, which follow the built-in ones.
    """
    images = len(seeds[0].images)
    counts = np.random.default_rng(0).multinomial(images, [1 / images] * images, RESAMPLES)
    built_in = np.mean([resampled(seed, counts) for seed in seeds], 0)
    means = np.column_stack([built_in, *(counts @ values.mean(0) / images for values in plugins)])
    return np.quantile(means, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)


def by_image(scores: Scores) -> dict[str, np.ndarray]:
    """For each metric, a value for each of two or more images, whose mean is the corpus's score.

    BLEU and METEOR are no means, so theirs are the jackknife's pseudo-values.
    """

    def each(key: str) -> np.ndarray:
        return np.array([image[key] for image in scores.images], float)

    ngrams, aligned = each("bleu"), meteor.additive([image["meteor"] for image in scores.images])
    left_out = [*bleu(ngrams.sum(0) - ngrams).T, meteor.score_totals(aligned.sum(0) - aligned)]
    pseudo = {
        metric: scores.corpus[metric] + (len(without) - 1) * (without.mean() - without)
        for metric, without in zip((*METRICS[:4], "METEOR"), left_out, strict=True)
    }
    return {metric: pseudo[metric] if metric in pseudo else each(metric) for metric in METRICS}


def mean_interval(values: np.ndarray) -> np.ndarray:
    """Student's bounds on the mean of a value for each image."""
    margin = values.std(ddof=1) / np.sqrt(len(values)) * stdtrit(len(values) - 1, (1 + LEVEL) / 2)
    return values.mean() + np.array([-margin, margin])


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float
    high: float
    p: float

    def verdict(self, lower_is_better: bool = False) -> str:
        if self.low > 0 or self.high < 0:
            return "supported" if (self.high < 0) == lower_is_better else "contradicted"
        return "no detectable difference"


def difference(better: np.ndarray, worse: np.ndarray) -> Difference:
    """Of the means of two [seeds, images] tables of a per-image score, paired by image.

    The variance has a part from the images and, with several seeds, one from each method's seeds.
    Welch's t joins them. Noise of a seed on an image counts in both, which errs on the safe side.
    """
    paired = better.mean(0) - worse.mean(0)
    samples = [s for s in (paired, better.mean(1), worse.mean(1)) if len(s) > 1]
    parts = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    mean, error = float(paired.mean()), float(np.sqrt(parts.sum()))
    if not error:  # The same captions, as a rule.
        return Difference(mean, mean, mean, float(mean == 0))
    freedom = parts.sum() ** 2 / (parts**2 / [len(sample) - 1 for sample in samples]).sum()
    margin = error * float(stdtrit(freedom, (1 + LEVEL) / 2))
    return Difference(
        mean, mean - margin, mean + margin, 2 * float(stdtr(freedom, -abs(mean) / error))
    )
