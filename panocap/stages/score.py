"""Score one model's predictions against all raw references."""

from pathlib import Path

from panocap.data.entries import read_captions
from panocap.evaluation.results import read_predictions
from panocap.evaluation.scores import score
from panocap.progress import log


def run(split: str, predictions: Path, captions: Path, scores: Path) -> None:
    references = {entry.id: entry.references for entry in read_captions(captions, split)}
    result = score(read_predictions(predictions), references)
    log.info(f"CIDEr {100 * result.corpus['CIDEr']:.1f} on {len(result.images):,} images")
    result.write(scores)
