"""The Flickr8k captions and statistics in docs/, and the scripts that make and compare them."""

import json
import sys
import zipfile

import numpy as np
import pytest

from panocap.cli import main
from panocap.evaluation.scores import Scores
from panocap.evaluation.statistics import resampled
from tests.support.tree import ROOT, command

FOLDER = ROOT / "docs/flickr8k"


def test_the_manuals_table_follows_from_the_statistics():
    manual, paths = (ROOT / "docs/results.md").read_text(), list(FOLDER.glob("*.scores.jsonl"))
    assert len(paths) == 11
    for path in paths:
        [figures] = resampled(Scores.read(path), np.ones((1, 1000)))
        stage = path.name.split(".")[2]
        assert " | ".join([stage, *(f"{100 * figure:.1f}" for figure in figures)]) in manual, path


def test_the_captions_score_as_their_statistics_say(samples, tmp_path, capsys):
    with zipfile.ZipFile(samples / "flickr8k/Flickr8k_text.zip") as archive:
        references = archive.extract("Flickr8k.token.txt", tmp_path)
    captions = FOLDER / "panoptic.seed0.xe.json"
    assert main(["score", str(captions), references, "--subset", "--json"]) == 0
    published = Scores.read(captions.with_suffix(".scores.jsonl"))
    assert json.loads(capsys.readouterr().out) == pytest.approx(published.corpus)


def test_two_models_are_compared_by_their_statistics():
    paths = [FOLDER / f"{method}.seed0.xe.scores.jsonl" for method in ("grid_dinov2", "grid")]
    output = command(sys.executable, "-m", "benchmarks.compare", *paths, cwd=ROOT).stdout
    row = dict(zip(*map(str.split, output.splitlines()), strict=True))
    better, worse = (100 * Scores.read(path).corpus["CIDEr"] for path in paths)
    assert float(row["difference"]) == pytest.approx(better - worse, abs=0.01)


def test_publishing_leaves_the_references_behind(tmp_path):
    image = {"id": "a", "caption": "a dog", "references": ["a puppy"], "CIDEr": 0.5}
    for folder in ("scores", "predictions"):
        (tmp_path / folder / "soft/seed0").mkdir(parents=True)
    Scores({"CIDEr": 0.5}, [image]).write(tmp_path / "scores/soft/seed0/xe.test.jsonl")
    (tmp_path / "predictions/soft/seed0/xe.test.json").write_text("[]")
    command(sys.executable, "-m", "benchmarks.publish", tmp_path, tmp_path / "out", cwd=ROOT)
    published = Scores.read(tmp_path / "out/soft.seed0.xe.scores.jsonl")
    assert published == Scores({"CIDEr": 0.5}, [{"id": "a", "CIDEr": 0.5}])
    assert (tmp_path / "out/soft.seed0.xe.json").read_text() == "[]"
