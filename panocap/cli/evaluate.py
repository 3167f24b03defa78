"""`panocap score` and `panocap compare`."""

import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from panocap.data.entries import Entry
from panocap.evaluation.hallucination import tally_systems
from panocap.evaluation.measures import Measure, claimed, measures_of
from panocap.evaluation.results import Captions, read_systems
from panocap.evaluation.scores import score_captions
from panocap.evaluation.spice import Spice
from panocap.evaluation.statistics import compare as compare_seeds
from panocap.evaluation.tables import aligned
from panocap.evaluation.tallies import Tallies
from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import log

_VERDICTS = {"supported": "A is better", "contradicted": "B is better"}
_FEW = 30  # Below this, the t distribution is a poor guide for scores as skewed as CIDEr.


def score(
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
    systems, photos = read_systems([predictions], references, subset, columns)
    scores = {}
    for measure, [tallies] in _tallies(systems, photos, spice, objects, synonyms, language).items():
        # CHAIRi is NaN if no caption names a class, and JSON has no NaN.
        scores[measure.name] = None if math.isnan(value := measure.value(tallies)) else value
    if as_json:
        print(f"{len(photos):,} images", file=sys.stderr)
        print(json.dumps(scores))
    else:
        cells = {name: "" if x is None else f"{100 * x:.2f}" for name, x in scores.items()}
        print(aligned([{"images": len(photos)} | cells]))
    return 0


def compare(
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
    systems, photos = read_systems([a, b], references, subset, columns)
    if len(photos) < 2:
        raise PanocapError(
            f"{a} and {b} have {len(photos)} image(s) in common, and a test needs at least 2. "
            "Check that they belong together."
        )
    fields, rows = {}, []
    tallies = _tallies(systems, photos, spice, objects, synonyms, language)
    for measure, (of_a, of_b) in tallies.items():
        name = measure.name
        if (test := compare_seeds(measure, [of_a], [of_b])) is None:
            log.warning(f"{name} cannot be tested: it rests on fewer than 2 images of A or B")
            continue
        fields[name] = {"difference": test.mean, "low": test.low, "high": test.high, "p": test.p}
        numbers = {"A": measure.value(of_a), "B": measure.value(of_b), "A - B": test.mean}
        numbers |= {"95% low": test.low, "high": test.high}
        cells = {column: f"{100 * value:z.2f}" for column, value in numbers.items()}
        verdict = _VERDICTS.get(test.verdict, test.verdict)
        rows.append({"metric": name, **cells, "p": f"{test.p:.3g}", "verdict": verdict})
    few = ", which is too few to trust the intervals" * (len(photos) < _FEW)
    about = f"{len(photos):,} images{few}"
    if as_json:
        print(about, file=sys.stderr)
        print(json.dumps(fields))
    else:
        print(f"A: {a}\nB: {b}\n{about}. Scores are x100.\n\n{aligned(rows)}")
    return 0


def _tallies(
    systems: Sequence[Captions],
    photos: dict[str, Entry],
    spice: bool,
    objects: Path | None,
    synonyms: Path | None,
    language: str,
) -> dict[Measure, list[Tallies]]:
    """Each system's counts for each measure. The references' order pairs the systems' photos."""
    # These two check their inputs in a moment, so they come before the slow scorers.
    chair = tally_systems(systems, photos, objects, synonyms) if objects and synonyms else []
    plugins = {"SPICE": Spice()} if spice else {}
    references, coco = {id: photo.references for id, photo in photos.items()}, []
    for captions in systems:
        scores = score_captions(captions, references, language)
        coco.append(scores.tallies({name: run(*scores.texts()) for name, run in plugins.items()}))
    tallies = {measure: coco for measure in measures_of("scores", plugins) if measure.ranked}
    return tallies | {claimed(name)[1]: chair for name in ("CHAIRs", "CHAIRi") if chair}
