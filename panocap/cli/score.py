"""`panocap score`."""

import json
import math
import sys
from pathlib import Path
from statistics import fmean

from panocap.evaluation.hallucination import CHAIR, tally_systems
from panocap.evaluation.results import read_systems
from panocap.evaluation.scores import score_captions
from panocap.evaluation.spice import Spice
from panocap.evaluation.tables import aligned


def run(
    predictions: Path,
    references: Path,
    subset: bool,
    columns: dict[str, str],
    as_json: bool,
    objects: Path | None = None,
    synonyms: Path | None = None,
    spice: bool = False,
    language: str = "auto",
) -> int:
    [ours], theirs, photos = read_systems([predictions], references, subset, columns)
    chair = {}
    if objects and synonyms:
        [tallies] = tally_systems([ours], photos, objects, synonyms)
        # CHAIRi is NaN if no caption names a class, and JSON has no NaN.
        chair = {m: None if math.isnan(value := tallies.value(m)) else value for m in CHAIR}
    scorer = Spice() if spice else None
    scored = score_captions(ours, theirs, language)
    scores = scored.corpus | ({"SPICE": fmean(scorer(*scored.texts()))} if scorer else {}) | chair
    if as_json:
        print(f"{len(ours):,} images", file=sys.stderr)
        print(json.dumps(scores))
    else:
        cells = {m: "" if v is None else f"{100 * v:.2f}" for m, v in scores.items()}
        print(aligned([{"images": len(ours)} | cells]))
    return 0
