"""`panocap score`."""

import json
import math
import sys
from pathlib import Path
from statistics import fmean

from panocap.data.entries import Entry
from panocap.evaluation.hallucination import Synonyms, tally_hallucination, true_objects
from panocap.evaluation.results import Captions, References, read_pairs
from panocap.evaluation.scores import score_captions
from panocap.evaluation.spice import Spice
from panocap.evaluation.tables import aligned
from panocap.runtime.errors import PanocapError


def run(
    predictions: Path,
    references: Path,
    subset: bool,
    columns: dict[str, str],
    as_json: bool,
    objects: Path | None = None,
    synonyms: Path | None = None,
    spice: bool = False,
) -> int:
    if bool(objects) != bool(synonyms):
        raise PanocapError("CHAIR needs both --objects and --synonyms. Add the other.")
    ours, theirs = read_pairs(predictions, references, subset, columns)
    chair = _chair(ours, theirs, objects, synonyms) if objects and synonyms else {}
    scorer = Spice() if spice else None
    scored = score_captions(ours, theirs)
    scores = scored.corpus | ({"SPICE": fmean(scorer(*scored.texts()))} if scorer else {}) | chair
    if as_json:
        print(f"{len(ours):,} images", file=sys.stderr)
        print(json.dumps(scores))
    else:
        cells = {m: "" if v is None else f"{100 * v:.2f}" for m, v in scores.items()}
        print(aligned([{"images": len(ours)} | cells]))
    return 0


def _chair(
    captions: Captions, references: References, objects: Path, synonyms: Path
) -> dict[str, float | None]:
    """CHAIRi is None if no caption names a class."""
    names = Synonyms.read(synonyms)
    photos = [Entry(id, id, "test", texts, []) for id, texts in references.items()]
    tallies = tally_hallucination(captions, true_objects(photos, [objects], names), names)
    values = {measure: tallies.value(measure) for measure in ("CHAIRs", "CHAIRi")}
    return {measure: None if math.isnan(value) else value for measure, value in values.items()}
