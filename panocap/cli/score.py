"""`panocap score`."""

import json
import sys
from pathlib import Path

from panocap.config.loading import defaults
from panocap.data.sources.own import understand
from panocap.evaluation.results import read_predictions, read_references
from panocap.evaluation.scores import score_captions
from panocap.evaluation.tables import aligned
from panocap.runtime.errors import PanocapError, bullets, some


def run(predictions: Path, references: Path, subset: bool, as_json: bool) -> int:
    ours, theirs = read_predictions(predictions), _references(references)
    if extra := [id for id in ours if id not in theirs]:
        raise PanocapError(
            f"{predictions} has images that {references} has no captions for: {some(extra)}. "
            "Check that the two belong together."
        )
    if not subset and (missing := [id for id in theirs if id not in ours]):
        raise PanocapError(
            f"{predictions} has no caption for these images of {references}: {some(missing)}. "
            "To score the others alone, add --subset."
        )
    scores = score_captions(
        ours, {id: captions for id, captions in theirs.items() if id in ours}
    ).corpus
    if as_json:
        print(f"{len(ours):,} images", file=sys.stderr)
        print(json.dumps(scores))
    else:
        print(aligned([{"images": len(ours)} | {m: f"{100 * v:.2f}" for m, v in scores.items()}]))
    return 0


def _references(path: Path) -> dict[str, list[str]]:
    """JSON with image ids, or a table of file names and captions."""
    with path.open("rb") as file:
        start = file.read(4096).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")  # In any Unicode form.
    if start.startswith((b"{", b"[")):
        return read_references(path)
    reading = understand(path, None, defaults().data.holdout)
    if reading.problems:
        raise PanocapError(f"Correct these in {path}:{bullets(reading.problems)}")
    return {entry.id: entry.references for entry in reading.entries}
