"""Check and pack the captions for COCO's test server (Table 2)."""

import zipfile
from pathlib import Path

from panocap.data.entries import read_captions
from panocap.errors import PanocapError, some
from panocap.evaluation.results import read_predictions
from panocap.files import replacing
from panocap.progress import log

_WANTED = {"val2014": 40504, "test2014": 40775}


def run(
    method: str, official: bool, lists: list[Path], predictions: list[Path], submission: Path
) -> None:
    with (
        replacing(submission) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for (part, wanted), listed, path in zip(_WANTED.items(), lists, predictions, strict=True):
            captions, ids = read_predictions(path), {entry.id for entry in read_captions(listed)}
            if odd := ids ^ captions.keys():
                raise PanocapError(
                    f"{path} and {listed} differ in {some(sorted(odd))}. Delete both."
                )
            if len(ids) != wanted:
                fault = (
                    f"{path} has {len(ids):,} captions, and the server wants {wanted:,} for {part}"
                )
                if official:
                    raise PanocapError(f"{fault}. Check your copy of COCO.")
                log.warning(f"{fault}: this is not all of COCO, so the server will refuse it")
            archive.write(path, f"captions_{part}_{method}_results.json")
