"""The report of a real run, in a real browser."""

import json
import re
import shutil

import pytest
from PIL import Image

from panocap.evaluation.scores import Scores
from panocap.io.formats import read_lines
from panocap.models.attended import FORMAT
from panocap.models.file import ModelFile
from tests.support.tree import Tree

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]

MARKUP = "<img src=x onerror=document.title='run'> $x^$"
BRIGHTEST = """canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
    .reduce((most, level, i) => i % 4 ? most : Math.max(most, level))"""


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    tree = Tree(tmp_path_factory.mktemp("report"))
    methods = {"soft": {"name": MARKUP}, "panoptic": {"self_critical": False}}
    claims = [{"claim": "Regions win", "method": "panoptic", "baseline": "soft"}]
    settings = {
        "compare": list(methods),
        "methods": methods,
        "claims": claims,
        "regions": {"shards": 1},
    }
    (tree.path / "report.json").write_text(json.dumps(settings))
    tree.configs.append(tree.path / "report.json")
    # The model's commonest word becomes markup, as one from a user's captions might be.
    tree.run("results/tiny/models/soft/seed0/xe.safetensors")
    file = ModelFile.read(path := tree.path / "results/tiny/models/soft/seed0/xe.safetensors")
    file.vocabulary.words[0] = MARKUP
    file.write(path)
    tree.run()
    return tree


def test_the_default_target_builds_verdicts_tables_and_figures(tree):
    assert [(row["claim"], row["split"], row["images"]) for row in tree.table("comparisons")] == [
        ("Regions win", "test", "12"),
        ("Regions win", "dense", "3"),
    ]
    names = [
        "attention_panoptic",
        "attention_soft",
        "boxes_and_masks",
        "cider_histogram",
        "validation_curves",
    ]
    assert sorted(path.stem for path in tree.path.glob("results/figures/*.pdf")) == names
    for name in names:
        assert len(Image.open(tree.path / f"results/figures/{name}.png").getcolors(10**6)) > 50
    assert "quoted" not in (tree.path / "results/table1.md").read_text()
    tree.run("--report", "snakemake.html")
    assert "cider_histogram.png" in (tree.path / "snakemake.html").read_text()


def test_the_page(tree):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    results = tree.path / "results/tiny"
    soft, panoptic = (
        {
            i["id"]: 100 * i["CIDEr"]
            for i in Scores.read(results / f"scores/{key}/seed0/xe.test.jsonl").images
        }
        for key in ("soft", "panoptic")
    )
    attention = read_lines(results / "predictions/panoptic/seed0/xe.test.attention.jsonl", FORMAT)
    weights = {record["id"]: record["weights"] for record in attention}
    with sync_playwright() as playwright:
        page, trouble = (
            playwright.chromium.launch(executable_path=chromium).new_page(offline=True),
            [],
        )
        page.on("pageerror", trouble.append)
        page.on(
            "request",
            lambda request: (
                re.match("data:|.*report.html$", request.url) or trouble.append(request)
            ),
        )
        page.goto((tree.path / "results/report.html").as_uri())

        def shown():
            return [title[:7] for title in page.locator("figure .title").all_text_contents()]

        assert (
            MARKUP in page.locator(".word").all_text_contents()
            and MARKUP in page.locator("td").all_inner_texts()
        )
        gains = [panoptic[id] - soft[id] for id in shown()]
        assert len(gains) == 12 and gains == pytest.approx(sorted(gains, reverse=True), abs=0.2)
        page.select_option("[name=order]", "loss")
        assert panoptic[shown()[0]] - soft[shown()[0]] == pytest.approx(gains[-1], abs=0.2)
        id = shown()[3]
        page.fill("[name=search]", id)
        assert shown() == [id]

        figure = page.locator("figure:visible")
        page.focus("[name=order]")
        page.keyboard.press("Tab")
        assert page.evaluate(BRIGHTEST) > 200  # The grid's most attended cell.
        word = figure.locator(".line").nth(1).locator(".word").nth(1)
        word.hover()
        own = {view: pytest.approx(table[1], abs=1e-3) for view, table in weights[id].items()}
        assert json.loads(word.get_attribute("data-weights")) == own
        assert re.search(r"\w \d+%", figure.locator("output").inner_text())
        assert not trouble and page.title() == "panocap on tiny"
