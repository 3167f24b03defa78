import json

import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from panocap.cli import main
from panocap.evaluation import java
from panocap.evaluation.java import tokenise
from panocap.evaluation.scores import rescore, score_captions
from panocap.runtime.errors import PanocapError

REFERENCES = {
    "a": ["A dog runs on the grass.", "The puppy (brown) is running across a lawn"],
    "b": ["Two men ride horses", "A couple of people riding on the backs of horses!"],
    "c": ["A man's pizza, on a plate."],
    "d": ["Un café noir", "A cup of coffee"],
    "e": ["一只狗在跑"],
}
CAPTIONS = {
    "a": "A dog runs on the grass",
    "b": "two guys are riding a horse",
    "c": "",
    "d": "un café",
    "e": "一只狗",
}


@pytest.fixture(scope="module")
def scores():
    return score_captions(CAPTIONS, REFERENCES)


def test_the_published_result(samples, capsys):
    files = [
        str(samples / f"scoring/karpathy_test_{name}.json")
        for name in ("predictions", "references")
    ]
    assert main(["score", *files, "--json"]) == 0
    wanted = json.loads((samples / "scoring/expected.json").read_text())
    assert json.loads(capsys.readouterr().out) == pytest.approx(wanted, abs=1e-5)


def test_tokens_equal_pycocoevalcaps(scores, monkeypatch):
    monkeypatch.setenv("PATH", java.find_java().removesuffix("java"), prepend=":")
    english = {id: [{"caption": text} for text in REFERENCES[id]] for id in "abc"}
    assert PTBTokenizer().tokenize(english) == {i["id"]: i["references"] for i in scores.images[:3]}


def test_an_empty_caption_scores_zero_and_other_scripts_score(scores):
    by_id = {image["id"]: image for image in scores.images}
    assert by_id["c"]["CIDEr"] == by_id["c"]["ROUGE-L"] == 0
    assert by_id["d"]["caption"] == "un café" and by_id["e"]["CIDEr"] > 1


def test_a_single_image_is_warned_of(scores, caplog):
    assert rescore(scores.images[:1]).corpus["CIDEr"] == 0
    assert "needs a corpus" in caplog.text


def test_text_is_never_the_tools_protocol(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Xmx1k -Duser.language=tr")
    texts = [
        f"I{mark}b" for mark in ("\r", "\n", "\r\n", "\x0b", "\x0c", "\x85", "\u2028", "\0", "|||")
    ]
    assert tokenise(["", *texts, "\ud800", "last", ""]) == ["", *["i b"] * 9, "", "last", ""]


def test_a_failing_java_is_never_a_number(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PanocapError, match="needs Java"):
        score_captions(CAPTIONS, REFERENCES)
    (tmp_path / "java").write_text("#!/bin/sh\necho one line\n")
    (tmp_path / "java").chmod(0o755)
    with pytest.raises(PanocapError, match="1 answers to 13 lines"):
        score_captions(CAPTIONS, REFERENCES)


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([{"image_id": 1, "caption": "x"}], "no caption for these images of r.json: 2"),
        ([{"image_id": i, "caption": "x"} for i in (1, 2, 3)], "has no captions for: 3"),
        (
            [{"image_id": i, "caption": "x"} for i in (1, "1", 2)],
            "several captions for the images 1",
        ),
        ([{"image_id": 1, "caption": None}], "entry 1 needs"),
        ([], "holds no captions"),
    ],
)
def test_predictions_that_do_not_fit(predictions, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.json").write_text(
        json.dumps({"annotations": [{"image_id": i, "caption": "x"} for i in (1, 2)]})
    )
    (tmp_path / "p.json").write_text(json.dumps(predictions))
    assert main(["score", "p.json", "r.json"]) == 2
    assert message in capsys.readouterr().err


def test_references_may_be_a_captions_file(scores, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    everything = REFERENCES | {"unscored": ["A training photo"]}
    lines = [f"{id}.jpg#{n}\t{t}" for id, own in everything.items() for n, t in enumerate(own)]
    (tmp_path / "token.txt").write_text("\n".join(lines), encoding="utf-8")
    predictions = [{"image_id": f"{id}.jpg", "caption": text} for id, text in CAPTIONS.items()]
    (tmp_path / "p.json").write_text(json.dumps(predictions))
    assert main(["score", "p.json", "token.txt", "--subset", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx(scores.corpus)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.json", '{"annotations": [', "not valid JSON"),
        (
            "r.json",
            '[{"image_id": 1, "caption": "x"}, {"image_id": 2, "caption": null}]',
            "entry 2",
        ),
        ("r.csv", "a,b\n1,2", "no rows of photos and captions"),
        ("r.csv", "image,caption\n,A dog", "line 2: it names no photo"),
    ],
)
def test_references_that_do_not_read(name, content, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(content)
    (tmp_path / "p.json").write_text('[{"image_id": 1, "caption": "x"}]')
    assert main(["score", "p.json", name]) == 2
    assert message in capsys.readouterr().err
