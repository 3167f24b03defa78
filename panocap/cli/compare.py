"""`panocap compare`."""

import json
import sys
from pathlib import Path

import numpy as np

from panocap.evaluation.hallucination import CHAIR, tally_systems
from panocap.evaluation.results import Captions, References, read_systems
from panocap.evaluation.scores import score_captions
from panocap.evaluation.spice import Spice
from panocap.evaluation.statistics import Difference, by_image, difference
from panocap.evaluation.tables import aligned
from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import log

_VERDICTS = {"supported": "A is better", "contradicted": "B is better"}
_FEW = 30  # Below this, the t distribution is a poor guide for scores as skewed as CIDEr.


def run(
    a: Path,
    b: Path,
    references: Path,
    subset: bool,
    columns: dict[str, str],
    spice: bool,
    as_json: bool,
    objects: Path | None = None,
    synonyms: Path | None = None,
    language: str = "auto",
) -> int:
    systems, theirs, photos = read_systems([a, b], references, subset, columns)
    if len(theirs) < 2:
        raise PanocapError(
            f"{a} and {b} have {len(theirs)} image(s) in common, and a test needs at least 2. "
            "Check that they belong together."
        )
    tallies = tally_systems(systems, photos, objects, synonyms) if objects and synonyms else []
    scorer = Spice() if spice else None
    of_a, of_b = (_values(captions, theirs, scorer, language) for captions in systems)
    for measure in CHAIR if tallies else ():
        values = [system.by_photo(measure) for system in tallies]
        if np.isnan(values).any():
            log.warning(f"{measure} cannot be tested: it rests on fewer than 2 images of A or B")
        else:
            of_a[measure], of_b[measure] = values
    tests = {metric: difference(of_a[metric][None], of_b[metric][None]) for metric in of_a}
    few = ", which is too few to trust the intervals" * (len(theirs) < _FEW)
    about = f"{len(theirs):,} images{few}"
    if as_json:
        print(about, file=sys.stderr)
        fields = {
            metric: {"difference": test.mean, "low": test.low, "high": test.high, "p": test.p}
            for metric, test in tests.items()
        }
        print(json.dumps(fields))
    else:
        rows = [_row(m, of_a[m].mean(), of_b[m].mean(), test) for m, test in tests.items()]
        print(f"A: {a}\nB: {b}\n{about}. Scores are x100.\n\n{aligned(rows)}")
    return 0


def _values(
    captions: Captions, references: References, spice: Spice | None, language: str
) -> dict[str, np.ndarray]:
    """In the order of the references, which pairs the two systems' images."""
    scores = score_captions(captions, references, language)
    return by_image(scores) | ({"SPICE": np.array(spice(*scores.texts()))} if spice else {})


def _row(metric: str, a: float, b: float, test: Difference) -> dict[str, str]:
    numbers = {"A": a, "B": b, "A - B": test.mean, "95% low": test.low, "high": test.high}
    verdict = test.verdict(lower_is_better=metric in CHAIR)
    return {
        "metric": metric,
        **{name: f"{100 * value:z.2f}" for name, value in numbers.items()},
        "p": f"{test.p:.3g}",
        "verdict": _VERDICTS.get(verdict, verdict),
    }
