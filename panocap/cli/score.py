"""`panocap score`."""

import json
import sys
from pathlib import Path

from panocap.evaluation.results import read_pairs
from panocap.evaluation.scores import score_captions
from panocap.evaluation.tables import aligned


def run(
    predictions: Path, references: Path, subset: bool, columns: dict[str, str], as_json: bool
) -> int:
    ours, theirs = read_pairs(predictions, references, subset, columns)
    scores = score_captions(ours, theirs).corpus
    if as_json:
        print(f"{len(ours):,} images", file=sys.stderr)
        print(json.dumps(scores))
    else:
        print(aligned([{"images": len(ours)} | {m: f"{100 * v:.2f}" for m, v in scores.items()}]))
    return 0
