"""Pick the photos of val2017. Public COCO segmenters were trained on all others."""

from pathlib import Path

from panocap.data.containers import json_files
from panocap.errors import PanocapError, some
from panocap.evaluation.subset import write_subset


def run(annotations: list[Path], subset: Path) -> None:
    wanted = [path for path in annotations if path.suffix != ".json" or "val2017" in path.name]
    if not wanted:
        raise PanocapError(f"None of {some(annotations)} is of val2017. Name one in data.stuff.")
    files = json_files(wanted, "*_val2017.json")
    write_subset(subset, [str(image["id"]) for _, content in files for image in content["images"]])
