"""Score a subset of the test photos by itself."""

from pathlib import Path

from panocap.evaluation.scores import Scores, rescore
from panocap.evaluation.subset import read_subset


def run(test: Path, subset: Path, scores: Path) -> None:
    chosen = set(read_subset(subset)["ids"])
    rescore([image for image in Scores.read(test).images if image["id"] in chosen]).write(scores)
