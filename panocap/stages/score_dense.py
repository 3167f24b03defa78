"""Score the dense test photos by themselves."""

from pathlib import Path

from panocap.evaluation.scores import Scores, rescore
from panocap.regions.dense import read_dense


def run(test: Path, dense: Path, scores: Path) -> None:
    chosen = set(read_dense(dense)["ids"])
    rescore([image for image in Scores.read(test).images if image["id"] in chosen]).write(scores)
