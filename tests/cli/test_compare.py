"""`panocap compare`, against pycocoevalcap's scores and SciPy's paired test."""

import json
from pathlib import Path

import numpy as np
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from scipy import stats

from panocap.cli import main
from panocap.evaluation.results import read_systems
from panocap.evaluation.scores import METRICS

WORDS = "a the dog cat man woman red small runs sits on in grass park with ball".split()  # noqa: SIM905
RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.choice(WORDS, (40, 9))


def garbled(share):
    noise = RANDOM.choice(WORDS, TRUTH.shape)
    return [" ".join(row) for row in np.where(RANDOM.random(TRUTH.shape) < share, noise, TRUTH)]


REFERENCES, A, B = list(zip(garbled(0.1), garbled(0.2), strict=True)), garbled(0.2), garbled(0.4)
FILES = Path("a.json"), Path("b.csv"), Path("references.json")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A goes by COCO's ids, and B by file names in another order."""
    monkeypatch.chdir(tmp_path)
    images = [{"id": id, "file_name": f"p{99 - id}.jpg"} for id in range(len(A))]
    texts = [{"image_id": id, "caption": text} for id, own in enumerate(REFERENCES) for text in own]
    FILES[0].write_text(json.dumps([{"image_id": id, "caption": a} for id, a in enumerate(A)]))
    lines = [f"p{99 - id}.jpg,{b}\n" for id, b in enumerate(B)]
    FILES[1].write_text("image,caption\n" + "".join(lines[::-1]))
    FILES[2].write_text(json.dumps({"images": images, "annotations": texts}))


def compare(*flags, status=0):
    assert main(["compare", *map(str, FILES), *flags]) == status


def official(scorer, captions, ids=range(40), **options):
    texts = {i: list(REFERENCES[i]) for i in ids}, {i: [captions[i]] for i in ids}
    return scorer.compute_score(*texts, **options)


def test_the_paired_tests(capsys):
    compare("--json")
    found = json.loads(capsys.readouterr().out)
    assert list(found) == list(METRICS)
    a, b = (official(Cider(), captions)[1] for captions in (A, B))
    test = stats.ttest_rel(a, b)
    low, high = test.confidence_interval()
    wanted = {"difference": a.mean() - b.mean(), "low": low, "high": high, "p": test.pvalue}
    assert found["CIDEr"] == pytest.approx(wanted)

    def gap(ids):
        a, b = (official(Bleu(4), captions, ids, verbose=0)[0][3] for captions in (A, B))
        return a - b

    without = [gap({*range(40)} - {id}) for id in range(40)]
    margin = np.sqrt(39) * np.std(without) * stats.t.ppf(0.975, 39)  # The jackknife's, by the book.
    bleu, whole = found["BLEU-4"], gap(range(40))
    assert [bleu["low"], bleu["difference"], bleu["high"]] == pytest.approx(
        [whole - margin, whole, whole + margin]
    )


def test_the_table_is_x100_and_says_which_is_better(capsys, monkeypatch):
    monkeypatch.setattr("panocap.cli.compare.Spice", lambda: lambda ours, _: [0.25] * len(ours))
    compare("--spice")
    *_, cider, spice = (" ".join(line.split()) for line in capsys.readouterr().out.splitlines())
    a, b = (100 * official(Cider(), captions)[0] for captions in (A, B))
    assert cider.startswith(f"CIDEr {a:.2f} {b:.2f} {a - b:.2f}") and cider.endswith("A is better")
    assert spice == "SPICE 25.00 25.00 0.00 0.00 0.00 1 no detectable difference"


def test_files_of_different_photos(capsys):
    FILES[0].write_text(json.dumps(json.loads(FILES[0].read_text())[:3]))
    compare(status=2)
    assert "a.json has no caption for these images" in capsys.readouterr().err
    FILES[1].write_text("image,caption\np90.jpg,nine\np97.jpg,two\np98.jpg,one\n")
    (a, b), references = read_systems(FILES[:2], FILES[2], subset=True)
    assert (a, b, list(references)) == (
        {"1": A[1], "2": A[2]},
        {"1": "one", "2": "two"},
        ["1", "2"],
    )
    FILES[1].write_text("image,caption\np90.jpg,nine\n")
    compare("--subset", status=2)
    assert "0 image(s) in common" in capsys.readouterr().err
