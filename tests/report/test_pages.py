"""What the report and the page of captions hold. tests/workflow has them in a browser."""

import json
import weakref
from html.parser import HTMLParser

import pytest

from panocap.evaluation.rows import score_columns
from panocap.evaluation.tables import write_table
from panocap.report import page
from panocap.report.viewer import Failure, caption_card, write_captions
from tests.support.galleries import gallery
from tests.support.makers import picture, rectangle

MARKUP = "\"'><script id=run>&amp;"


class Page(HTMLParser):
    """Each element as its attributes, with its `tag` and the `text` that comes first in it."""

    def __init__(self, path):
        super().__init__()
        self.elements = [{"tag": "", "text": ""}]
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", **dict(attributes)})

    def handle_data(self, data):
        self.elements[-1]["text"] += data.strip()

    def all(self, tag, key="text"):
        return [found[key] for found in self.elements if found["tag"] == tag and key in found]


def report(folder, methods, examples, text="mine"):
    row = dict.fromkeys(score_columns([text]), 45.152) | {"method": "PanopticSegAtt", "stage": "xe"}
    write_table(folder / "table1.csv", [row])
    columns = ("stage", "split", "verdict", "difference", "low", "high", "p", "images", "method")
    verdict = {"claim": text, "seeds": 3, "baseline": "b", **dict.fromkeys(columns, "x")}
    write_table(folder / "comparisons.csv", [verdict])
    parts = page.results(folder / "comparisons.csv", [folder / "table1.csv"], "coco", [])
    parts |= page.circumstances({"name": text}, folder)
    page.write(folder / "report.html", parts, methods, examples)
    return Page(folder / "report.html")


def test_the_report_shows_its_parts_and_users_text_as_text(tmp_path):
    found = report(tmp_path, *gallery(tmp_path, {"a": [10.04], "b": [20.0]}, MARKUP), MARKUP)
    assert len(found.all("script")) == 1 and found.all("h1") == [f"panocap on {MARKUP}"]
    assert found.all("th")[-3:] == ["CIDEr", "95% interval", MARKUP]
    assert {MARKUP, "45.15 ± 45.15", "quoted", "119.4"} <= set(found.all("td"))
    assert any("the 3 seeds" in text for text in found.all("p"))
    assert found.all("img", "alt")[0] == f"{MARKUP}0" and found.all("button") == ["a", MARKUP] * 2
    assert found.all("figure", "data-scores") == ["[10.0,20.0]"]
    assert json.loads(found.all("button", "data-weights")[1]) == {"things": [0.25, 0.75]}
    chosen = [option["text"] for option in found.elements if "selected" in option]
    assert chosen == [f"b {MARKUP}, xe", f"a {MARKUP}, xe"]


def test_a_full_report_leaves_out_photos_regardless_of_scores_and_order(tmp_path, monkeypatch):
    methods, examples = gallery(tmp_path, {"a": range(10, 30)})
    assert len(report(tmp_path, methods, examples).all("figure")) == 20
    most = (tmp_path / "report.html").stat().st_size * 2 // 3
    monkeypatch.setattr(page, "_MOST_BYTES", most)
    found = report(tmp_path, methods, examples)
    assert 0.9 * most < (tmp_path / "report.html").stat().st_size <= most
    assert f"{len(found.all('figure'))} of 20, with the first seed." in found.all("p")
    methods, examples = gallery(tmp_path, {"a": range(30, 10, -1)})
    assert report(tmp_path, methods, examples[::-1]).all("img", "alt") == found.all("img", "alt")


def test_costs_are_summed_by_rule(tmp_path):
    (tmp_path / "train/soft").mkdir(parents=True)
    jobs = {"train/soft/0": "90\t1500.5", "train/soft/1": "30\t400", "list": "6\t-"}
    for name, record in jobs.items():
        (tmp_path / f"{name}.tsv").write_text(f"s\tmax_rss\n{record}\n")
    (tmp_path / "ending.tsv").touch()
    assert sorted(page.costs(tmp_path).to_numpy().tolist()) == [
        ["list", 1, "0.1", "0.0"],
        ["train", 2, "2.0", "1.5"],
    ]


def test_each_kind_of_region_gets_its_own_weights(tmp_path):
    kinds = {"stuff": (0, 0, 64, 9), "grid": (16, 12, 48, 48), "things": (0, 0, 9, 9)}
    regions = [rectangle(box, MARKUP, kind) for kind, box in kinds.items()]
    card = caption_card(MARKUP, picture(), regions, [MARKUP], [[0.1, 0.2, 0.7]])
    empty = caption_card("a name that is not Unicode \udcff", picture(), [], [], [])
    write_captions(tmp_path / "page.html", [card, empty, Failure(MARKUP, MARKUP)])
    found = Page(tmp_path / "page.html")
    [weights] = found.all("button", "data-weights")
    assert json.loads(weights) == {"stuff": [0.1], "grid": [0.2], "things": [0.7]}
    assert found.all("img", "data-label") == [MARKUP] * 2 and found.all("p")[-1] == MARKUP
    assert found.all("canvas", "style") == ["left:25.0%;top:25.0%;width:50.0%;height:75.0%"]
    assert len(found.all("figure")) == 3 and len(found.all("script")) == 1


def test_captions_are_written_as_they_come_and_whole_or_not_at_all(tmp_path):
    made, path = [], tmp_path / "page.html"

    def cards():
        for _ in range(20):
            card = caption_card("photo", picture(), [], [], [])
            made.append(weakref.ref(card))
            assert sum(each() is not None for each in made) <= 3
            yield card
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) > 20_000
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_captions(path, cards())
    assert len(made) == 20 and not list(tmp_path.iterdir())
