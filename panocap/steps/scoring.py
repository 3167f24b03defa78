"""Scoring a model's predictions, on a whole split or on a part of it, and with plug-ins."""

from pathlib import Path

from panocap.config.plugins import build
from panocap.config.schema import Metric
from panocap.data.entries import read_captions
from panocap.data.photos import read_subset
from panocap.evaluation.results import read_predictions
from panocap.evaluation.scores import Scores, measure, rescore, score_captions, write_measured
from panocap.runtime.progress import log


def score(
    split: str, predictions: Path, captions: Path, scores: Path, language: str = "auto"
) -> None:
    references = {entry.id: entry.references for entry in read_captions(captions, split)}
    result = score_captions(read_predictions(predictions), references, language)
    log.info(f"CIDEr {100 * result.corpus['CIDEr']:.1f} on {len(result.images):,} images")
    result.write(scores)


def score_subset(test: Path, subset: Path, scores: Path) -> None:
    chosen = set(read_subset(subset)["ids"])
    rescore([image for image in Scores.read(test).images if image["id"] in chosen]).write(scores)


def score_source(source: str, joined: Path, scores: Path) -> None:
    """CIDEr's document frequencies then come from this source's references alone."""
    images = Scores.read(joined).images
    rescore([image for image in images if image["id"].startswith(f"{source}/")]).write(scores)


def score_metric(metric: Metric, scores: Path, measured: Path) -> None:
    scorer = build(metric.metric, metric.settings)
    write_measured(measured, metric.metric, measure(scorer, metric.metric, Scores.read(scores)))
