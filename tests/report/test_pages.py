"""What the report and the page of captions hold. tests/workflow has them in a browser."""

import json
import weakref
from dataclasses import replace
from html.parser import HTMLParser

import pytest
import yaml

from panocap.api import Result, Word
from panocap.data import entries
from panocap.data.photos import write_images, write_subset
from panocap.evaluation.scores import Scores, write_measured
from panocap.evaluation.tables import write_table
from panocap.io.formats import write_lines
from panocap.models.attended import FORMAT as ATTENTION
from panocap.regions.file import as_record, write_regions
from panocap.report import page
from panocap.report.cards import PALETTE, Failure, result_card
from panocap.report.gallery import Sources, read_gallery
from panocap.report.viewer import notebook_html, write_captions
from panocap.steps.tables import RowFiles
from tests.evaluation.tabulating import tabulated
from tests.evaluation.test_tables import GOOD
from tests.support.galleries import dressed_man, gallery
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
        return [
            element[key] for element in self.elements if element["tag"] == tag and key in element
        ]


def report(folder, methods, examples, text="mine"):
    GOOD.write(scores := folder / "scores.jsonl")
    write_measured(values := folder / "values.jsonl", "a:B", dict.fromkeys(GOOD.ciders(), 0.45152))
    row = RowFiles("PanopticSegAtt", "xe", [scores] * 2, {text: [values] * 2})
    *_, cells = tabulated(folder, "scores", [row], metrics=[text], whole="coco")
    columns = ("stage", "split", "verdict", "difference", "low", "high", "p", "images", "method")
    verdict = {"claim": text, "seeds": 3, "baseline": "b", **dict.fromkeys(columns, "x")}
    write_table(folder / "comparisons.csv", [verdict])
    parts = page.results(folder / "comparisons.csv", [cells], [], [])
    parts |= page.circumstances({"name": text}, [])
    page.write(folder / "report.html", parts, methods, examples)
    return Page(folder / "report.html")


def test_the_report_shows_its_parts_and_users_text_as_text(tmp_path):
    written = report(tmp_path, *gallery(tmp_path, {"a": [10.04], "b": [20.0]}, MARKUP), MARKUP)
    assert len(written.all("script")) == 1 and written.all("h1") == [f"panocap on {MARKUP}"]
    assert written.all("th")[-3:] == ["CIDEr", "95% interval", MARKUP]
    assert {MARKUP, "45.15 ± 0.00", "quoted", "119.4"} <= set(written.all("td"))
    assert any(text.startswith("Caution: 12 photo(s) are too few") for text in written.all("p"))
    assert any("the 3 seeds" in text for text in written.all("p"))
    assert (
        written.all("img", "alt")[0] == f"a {MARKUP}" and written.all("small")[-1] == f"{MARKUP}0"
    )
    assert written.all("span")[1:] == ["a", MARKUP] * 2
    assert written.all("figure", "data-scores") == ["[10.0,20.0]"]
    assert json.loads(written.all("span", "data-weights")[1]) == {"things": [0.25, 0.75]}
    chosen = [option["text"] for option in written.elements if "selected" in option]
    assert chosen == [f"b {MARKUP}, xe", f"a {MARKUP}, xe"]


@pytest.mark.parametrize(
    ("private", "shown"),
    [
        ("/home/ann/my photos/a.jpg", ".../a.jpg"),
        (r"C:\Users\ann\a.jpg", ".../a.jpg"),
        ("file:///home/ann/w.pt", ".../w.pt"),
        ("cannot open '/home/ann/a.jpg'", "cannot open '.../a.jpg'"),
        ("https://ann:p@ss/word@host/w.pt", "https://host/w.pt"),
        ("https://ann@host:80/w.pt?token=ann", "https://host:80/w.pt"),
        *((text, text) for text in ("timm/vit@main", "cats / dogs", "https://host/a/b@c")),
    ],
)
def test_pages_hold_no_absolute_path_and_no_password(private, shown, tmp_path):
    settings = {"name": "mine", "methods": {"a": {"weights": [private]}}}
    listed = yaml.safe_load(page.circumstances(settings, [])["settings"])
    assert listed["methods"]["a"]["weights"] == [shown]
    write_captions(tmp_path / "page.html", [Failure(private, private)])
    written = Page(tmp_path / "page.html")
    assert written.all("p")[-1] == written.all("small")[-1] == shown


def test_the_reports_photos_are_named_without_their_folders(tmp_path):
    methods, [example] = gallery(tmp_path, {"a": [1]})
    example = replace(example, photo=replace(example.photo, id="/home/ann/a.jpg"))
    assert report(tmp_path, methods, [example]).all("small")[-1] == ".../a.jpg"


def test_a_full_report_leaves_out_photos_regardless_of_scores_and_order(tmp_path, monkeypatch):
    methods, examples = gallery(tmp_path, {"a": range(10, 30)})
    assert len(report(tmp_path, methods, examples).all("figure")) == 20
    most = (tmp_path / "report.html").stat().st_size * 2 // 3
    monkeypatch.setattr(page, "_MOST_BYTES", most)
    written = report(tmp_path, methods, examples)
    assert 0.9 * most < (tmp_path / "report.html").stat().st_size <= most
    assert f"{len(written.all('figure'))} of 20, with the first seed." in written.all("p")
    titles = written.all("small")[1::2]
    methods, examples = gallery(tmp_path, {"a": range(30, 10, -1)})
    assert report(tmp_path, methods, examples[::-1]).all("small")[1::2] == titles


def test_a_method_with_a_segmenter_of_its_own_is_shown_on_its_own_regions(tmp_path):
    methods, [example] = gallery(tmp_path, {"a": [1], "b": [2]})
    id, names = example.photo.id, ("images", "captions", "dense", "shared", "own", "scores", "seen")
    images, captions, dense, shared, own, scores, attention = (tmp_path / name for name in names)
    write_images(images, [example.photo])
    entries.write_captions(captions, [entries.Entry(id, id, "test", ["a cat"], [])])
    write_subset(dense, [])
    for path in (shared, own):
        write_regions(path, {}, [as_record(id, [rectangle((0, 0, 9, 9), path.name)])])
    Scores({}, [{"id": id, "CIDEr": 1}]).write(scores)
    record = {"id": id, "words": ["cat"], "weights": {"things": [[1]]}}
    write_lines(attention, ATTENTION.header(), [record])
    methods[1] = replace(methods[1], regions={"things": [own]})
    files = Sources(images, captions, dense, [shared], [], [scores] * 2, [attention] * 2)

    written = report(tmp_path, methods, read_gallery(methods, files))
    shapes = json.loads(written.all("figure", "data-shapes")[0])
    layers = [name for text in written.all("span", "data-weights") for name in json.loads(text)]
    assert [shapes[name]["masks"][0][0] for name in layers] == ["shared", "own"]


def test_costs_are_summed_by_rule():
    jobs = [("train", 90, 1.5e9), ("train", 30, 4e8), ("list", 6, 2e7)]
    records = [dict(zip(("rule", "seconds", "memory"), job, strict=True)) for job in jobs]
    assert page.costs(records).to_numpy().tolist() == [
        ["train", 2, "2.0", "1.5"],
        ["list", 1, "0.1", "0.0"],
    ]


def test_each_kind_of_region_gets_its_own_weights(tmp_path):
    kinds = {"stuff": (0, 0, 64, 9), "grid": (16, 12, 48, 48), "things": (0, 0, 9, 9)}
    regions = [rectangle(box, MARKUP, kind) for kind, box in kinds.items()]
    result = Result(MARKUP, MARKUP, regions=regions, words=[Word(MARKUP, [0.1, 0.2, 0.7])])
    card = result_card(result, picture())
    empty = result_card(Result("a name that is not Unicode \udcff", ""), picture())
    write_captions(tmp_path / "page.html", [card, empty, Failure(MARKUP, MARKUP)])
    written = Page(tmp_path / "page.html")
    [weights] = written.all("span", "data-weights")
    assert json.loads(weights) == {"stuff": [0.1], "grid": [0.2], "things": [0.7]}
    shapes = json.loads(written.all("figure", "data-shapes")[0])
    assert shapes["things"] == {"masks": [[MARKUP, regions[2].mask["counts"]]]}
    assert shapes["grid"] == {"box": [16, 12, 32, 36]} and written.all("p")[-1] == MARKUP
    assert len(written.all("figure")) == 3 and len(written.all("script")) == 1


def test_a_notebook_gets_coloured_phrases_without_a_script_or_the_words_weights(tmp_path):
    def shown(result):
        (tmp_path / "cell.html").write_text(notebook_html(result_card(result)), encoding="utf-8")
        return Page(tmp_path / "cell.html")

    result = replace(dressed_man(tmp_path), words=[])
    written = shown(result)
    assert written.all("img", "alt") == [result.caption] and not written.all("script")
    assert [text.removesuffix("on").removesuffix("in winter.") for text in written.all("mark")] == [
        "A red shirt",
        "a man",
    ]
    assert all(map(str.__contains__, written.all("mark", "style"), PALETTE))
    assert shown(Result("a.jpg", error=MARKUP)).all("p") == [f"a.jpg: {MARKUP}"]


def test_captions_are_written_as_they_come_and_whole_or_not_at_all(tmp_path):
    made, path = [], tmp_path / "page.html"

    def cards():
        for _ in range(20):
            card = result_card(Result("photo", ""), picture())
            made.append(weakref.ref(card))
            assert sum(each() is not None for each in made) <= 3
            yield card
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) > 20_000
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_captions(path, cards())
    assert len(made) == 20 and not list(tmp_path.iterdir())
