"""What people do on the pages, in a real browser at a desk and on a phone.

A phone gets touches, and a desk gets a mouse. What is lit is judged by the pixels on the screen.
"""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from panocap.api import Result
from panocap.cli import main
from panocap.config.loading import resolve
from panocap.evaluation.tables import read_table
from panocap.regions.region import Region
from panocap.report import review
from panocap.report.cards import result_card
from tests.support.galleries import dressed_man, gallery
from tests.support.makers import rectangle
from tests.support.pages import MARKUP, report

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

SHIRT, MAN, NOTHING = (0.4, 0.42), (0.75, 0.7), (0.5, 0.1)  # Shares of the height and the width.
GREY, DARK = 128, 38
NAMES = ["=0.png", *(f"{number}.png" for number in range(1, 30))]
NOISE = np.random.default_rng(0).random((300, 400)) < np.linspace(-1, 2, 400)
SPANS = (0, 11), (15, 20), (24, 30)
SCREENS = {"desk": (1280, 800), "phone": (390, 720)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The pages. Most pictures of the captions' page are in its folder."""
    folder = tmp_path_factory.mktemp("pages")
    (folder / "photos").mkdir()
    results = [dressed_man(folder / "photos", name) for name in NAMES]
    results[1].regions.append(rectangle((0, 0, 9, 9), "bicycle"))
    results[1] = replace(results[1], caption=f"A woman's bike, {MARKUP}", words=[], phrases=[])
    results[2].regions[1] = Region.from_pixels("noise", "things", NOISE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(review, "_MOST_INLINE_BYTES", 10_000)
        cards = map(result_card, [*results, Result("long" * 40, error=MARKUP)])
        review.write_captions(folder / "my #1.html", cards)
    checked = [
        replace(
            result,
            support=least,
            phrases=[
                replace(phrase, span=span, present=chance)
                for phrase, span, chance in zip(
                    result.phrases, SPANS, (0.999, 0.8, least), strict=True
                )
            ],
        )
        for result, least in zip(results[3:6], (0.2, 0.04, 0.1), strict=True)
    ]
    cards = map(result_card, [Result("lost", error="no such photo"), *checked])
    review.write_captions(folder / "checked.html", cards)
    cells = "".join(result._repr_html_() for result in results[3:5])
    (folder / "notebook.html").write_text(f'<meta name="viewport" content="width=390">{cells}')

    ciders = {"a": [20] * 30, "hidden": [0] * 30, "b": [0, *range(20, 49)]}
    methods, examples = gallery(folder, ciders)
    for example in examples:
        captions = example.captions
        captions["hidden"] = replace(captions["hidden"], text="A yak.", weights={})
    for example in examples[:3]:
        example.captions["b"] = replace(example.captions["b"], text="One zebra.")
    report(folder, methods, examples, settings=resolve({"xe": {"epochs": 3}}).model_dump())
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module", params=SCREENS)
def tab(browser, request):
    (width, height), touch = SCREENS[request.param], request.param == "phone"
    options = {"viewport": {"width": width, "height": height}, "has_touch": touch}
    rights = ["clipboard-read", "clipboard-write"]
    context = browser.new_context(offline=True, is_mobile=touch, permissions=rights, **options)
    context.set_default_timeout(20_000)
    yield context.new_page()
    context.close()


@pytest.fixture
def visit(tab, folder):
    def opened(name):
        tab.goto((folder / name).as_uri())
        return tab

    def note(error):
        trouble.append(error)

    trouble = []
    tab.on("pageerror", note)
    yield opened
    tab.remove_listener("pageerror", note)
    assert tab.evaluate("document.documentElement.scrollWidth") == tab.viewport_size["width"]
    assert not trouble and not tab.locator("#run:is(script)").count()
    tab.evaluate("localStorage.clear()")


@pytest.fixture
def captions(visit):
    return visit("my #1.html")


@pytest.fixture
def results(visit):
    return visit("report.html")


def touch(target):
    (target.tap if target.page.viewport_size["width"] < 500 else target.click)()


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def seen(card):
    """The brightness of the shirt, the man and the ground, which must all be grey."""
    shot = card.page.screenshot(clip=card.locator(".frame").bounding_box())
    pixels = np.array(Image.open(io.BytesIO(shot)).convert("RGB"), int)
    places = (np.multiply(place, pixels.shape[:2]).astype(int) for place in (SHIRT, MAN, NOTHING))
    colours = np.array([pixels[y, x] for y, x in places])
    assert np.ptp(colours, axis=1).max() < 3
    return pytest.approx(list(colours[:, 0]), abs=3)


def titles(page):
    return [title.removeprefix(".../") for title in page.locator(".title").all_text_contents()]


def saved(button):
    with button.page.expect_download() as download:
        touch(button)
    return Path(download.value.path())


def test_a_phrase_is_one_target_and_its_region_keeps_its_own_colour(captions):
    card = captions.locator("figure").first
    shirt, man, winter = card.locator("mark").all()
    assert card.locator(".caption").inner_text() == "A red shirt on a man in winter."
    assert (shirt.inner_text(), man.inner_text()) == ("A red shirt", "a man")
    assert man.evaluate("mark => getComputedStyle(mark, '::after').content") == '"2"'
    assert winter.get_attribute("title") == "No region"
    touch(shirt)
    assert seen(card) == [GREY, DARK, DARK] and "%" not in card.inner_text()
    touch(shirt)
    assert seen(card) == [GREY] * 3
    touch(man)
    assert seen(card) == [GREY, GREY, DARK]
    press(captions, "Escape")
    assert seen(card) == [GREY] * 3


def test_the_least_supported_come_first_and_an_absent_phrase_is_struck_out(visit, captions):
    assert captions.locator("[name=order]").is_hidden()
    page = visit("checked.html")
    assert titles(page) == ["4.png", "5.png", "3.png", "lost"]
    card = page.locator("figure").first
    lines = card.locator("mark").evaluate_all(
        "all => all.map(m => getComputedStyle(m).textDecorationLine)"
    )
    chances = card.locator(".present").evaluate_all(
        "all => all.map(p => getComputedStyle(p, '::after').content)"
    )
    assert lines == ["none", "none", "line-through"] and chances == ['"99%"', '"80%"', '"4%"']
    assert card.locator(".support").inner_text() == "Support: 4%"
    touch(card.locator("mark").first)
    assert seen(card) == [GREY, DARK, DARK]
    touch(card.locator("[value=accepted]"))
    [row] = map(json.loads, saved(page.locator("[value=jsonl]")).read_text().splitlines())
    assert row["caption"] == "A red shirt on a man in winter." and row["image"].endswith("4.png")
    page.locator("[name=order]").select_option("given")
    page.reload()
    assert titles(page) == ["lost", "3.png", "4.png", "5.png"]


def test_the_script_draws_any_mask_as_pycocotools_decodes_it(captions):
    card = captions.locator("figure").nth(2)
    touch(card.locator("mark").nth(1))
    shaded = card.locator("canvas").evaluate(
        """canvas => canvas.getContext("2d").getImageData(0, 0, 400, 300).data
        .filter((_, i) => i % 4 === 3).map(alpha => alpha % 255 > 0).join("")"""
    )
    assert np.array_equal(np.array(list(shaded)) == "0", NOISE.ravel())


def test_the_photo_is_seen_plain_and_large(captions):
    card = captions.locator("figure").first
    small = card.locator(".photo").bounding_box()["width"]
    assert card.locator("canvas").is_visible()
    touch(card.locator(".photo"))
    assert card.locator(".photo").bounding_box()["width"] > small
    assert card.locator("canvas").is_hidden()
    press(captions, "ArrowDown")
    assert captions.locator(":popover-open .title").inner_text() == ".../1.png"
    press(captions, "Escape")
    touch(card.locator(".photo"))
    touch(card.locator(".photo"))
    assert not captions.locator(":popover-open").count()
    touch(captions.get_by_label("Plain photos"))
    assert card.locator("canvas").is_hidden()


def test_the_keyboard_lights_phrases_under_a_resting_pointer_and_skips_cards(captions):
    card = captions.locator("figure").first
    card.locator(".photo").hover()
    captions.get_by_label("Plain photos").focus()
    press(captions, "Tab Tab")
    assert seen(card) == [GREY, DARK, DARK]
    assert captions.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    press(captions, "ArrowRight")
    assert captions.locator(".pointed").inner_text() == "on"
    press(captions, "ArrowDown " * 24)
    assert captions.locator("figure:focus-within .title").inner_text() == ".../24.png"
    captions.reload()
    assert titles(captions)[:6] == NAMES[24:]
    photo = captions.locator(".photo").last
    assert photo.get_attribute("src").startswith("my%20%231.html.pictures/")
    assert photo.evaluate("photo => photo.decode().then(() => photo.naturalWidth)") == 400


def test_search_covers_captions_and_the_things_found(captions):
    for words in ("Bicycle", "bike woman", "bike </script>", "bicycle 1.png"):
        captions.get_by_label("Search").fill(words)
        assert titles(captions) == ["1.png"]
    captions.get_by_label("Search").fill("man")
    assert captions.inner_text("#count") == "29 of 31 photos"
    captions.get_by_label("Search").fill("")
    captions.select_option("[name=keep]", "errors")
    assert captions.inner_text(".error") == f"Error: {MARKUP}"


def test_a_review_survives_a_reload_and_is_read_back_as_it_is(captions, folder, capsys):
    cards, typed = captions.locator("figure"), '=SUM(1, "é"); A cat.'
    touch(captions.get_by_text("Export CSV"))
    assert "nothing to export" in captions.inner_text("#warning")
    touch(cards.nth(3).get_by_role("button", name="Reject"))
    touch(cards.nth(4).get_by_role("button", name="Accept"))
    press(captions, "u")
    cards.first.locator(".photo").focus()
    press(captions, "a a r ArrowUp e x Escape e Control+a")
    captions.keyboard.insert_text(typed)
    captions.reload()
    assert captions.inner_text("#progress") == (
        "accepted: 2, edited: 1, rejected: 1, unreviewed: 26, errors: 1"
    )
    assert cards.nth(2).locator("textarea").input_value() == typed

    def read_back(button):
        path = saved(captions.get_by_text(button))
        assert main(["inspect", str(path), "--images", str(folder / "photos"), "--json"]) == 0
        rows = map(json.loads, capsys.readouterr().out.splitlines())
        return path, {Path(row["image"]).name: row["captions"] for row in rows}

    wanted = ["A red shirt on a man in winter."], [f"A woman's bike, {MARKUP}"], [typed]
    for button in ("Export JSON Lines", "Export CSV"):
        path, entries = read_back(button)
        assert entries == dict(zip(NAMES, wanted, strict=False))
    assert '"=' not in path.read_text(encoding="utf-8")
    touch(captions.get_by_label("with the unreviewed"))
    assert read_back("Export CSV")[1].keys() == set(NAMES) - {"3.png"}


def test_a_browser_that_cannot_store_the_review_says_so(captions):
    captions.evaluate("() => { Storage.prototype.setItem = () => { throw new Error(); }; }")
    touch(captions.get_by_role("button", name="Accept").first)
    assert "Export it before" in captions.inner_text("#warning")
    assert json.loads(saved(captions.get_by_text("Export JSON")).read_text())["image"] == NAMES[0]


def test_each_cell_of_a_notebook_has_the_viewer(visit):
    card = visit("notebook.html").locator("figure").last
    touch(card.locator("mark").first)
    assert seen(card) == [GREY, DARK, DARK]


def test_the_report_says_what_the_tables_files_say(results, folder):
    assert results.inner_text(".lead") == (
        "Best by CIDEr (xe): mine. The lead is more than noise over PanopticSegAtt. "
        "No difference is detectable from Nearly."
    )
    tex = (folder / "table1.tex").read_text()
    assert results.locator("td.worse").count() == tex.count(r"\rlap") > 0
    assert results.locator("td.best").count() == tex.count(r"\textbf") > 0
    [verdict] = read_table(folder / "comparisons.csv")
    results.select_option("[name=second]", label="PanopticSegAtt, xe")
    tested = results.locator(".pair + div tbody tr").first.locator("td")
    numbers = "+{difference}|{low} to {high}|{p}".format(**verdict).split("|")
    assert tested.all_inner_texts() == ["CIDEr", "the first is better", *numbers]
    results.select_option("[name=first]", label="PanopticSegAtt, xe")
    results.select_option("[name=second]", label="mine, xe")
    assert tested.all_inner_texts()[1:3] == ["the first is worse", f"-{verdict['difference']}"]
    for part in ("#table1", "#verdicts"):
        assert "12 photo(s) are too few" in results.inner_text(part)
    assert verdict["verdict"] == "supported" and not results.locator(".supported").count()


def test_a_table_is_copied_and_saved(results, folder):
    for part, name in ("#table1", "table1"), ("#verdicts", "comparisons"):
        files = results.locator(f"{part} .files")
        assert saved(files.get_by_text("Save CSV")).read_text() == (
            (folder / f"{name}.csv").read_text()
        )
        touch(files.get_by_text("Copy LaTeX"))
        files.get_by_text("Copied.").wait_for()
        copied = results.evaluate("navigator.clipboard.readText()")
        assert copied == saved(files.get_by_text("Save LaTeX")).read_text() and "too few" in copied
    assert "=A claim & supported (few photos) & xe" in copied


def test_names_stay_put_and_settings_are_short(results):
    name = results.locator("tbody th").first
    place = name.bounding_box()
    results.add_style_tag(content="td { min-width: 10rem; }")
    assert results.locator(".table").first.evaluate("t => (t.scrollLeft = 200, t.scrollLeft)")
    assert name.bounding_box()["x"] == place["x"] and place["width"] < 200
    touch(results.get_by_role("link", name="Settings"))
    assert results.locator("#run li").all_inner_texts() == ["xe epochs: 3"]
    text = results.inner_text("body")
    assert "xe (after cross-entropy" in text and "In a dense photo" in text and "±" not in text
    assert results.locator("pre").is_hidden()


def test_the_gallery_compares_two_methods_and_keeps_its_choices_in_the_address(results):
    def shown(**choices):
        for name, value in choices.items():
            results.select_option(f"[name={name}]", value)
        return [int(title[3:5]) for title in titles(results)]

    card = results.locator("figure").first
    assert shown() == list(range(29, 5, -1)) and card.locator(".gap").inner_text() == "Gap: +28.0"
    labels = card.locator(".line:visible small").all_inner_texts()
    assert labels == ["a cat, xe: CIDEr 20.0", "b cat, xe: CIDEr 48.0"]
    touch(results.locator("#next"))
    assert shown() == list(range(5, -1, -1))
    assert shown(order="gap")[8:11] == [21, 0, 20]
    assert shown(keep="same", order="loss")[0] == 3 and shown(keep="differ") == [0, 1, 2]
    assert shown(keep="loses") == [0]
    assert shown(baseline="")[:3] == [0, 1, 2] and results.input_value("[name=order]") == "worst"
    results.get_by_label("Search").fill("yak")
    assert shown() == []
    assert len(shown(method="1")) == 24 and not card.locator("mark:visible").count()
    results.get_by_label("Search").fill("zebra")
    assert shown(method="2", baseline="0", keep="wins") == [2]
    touch(results.get_by_role("link", name="Tables"))
    address = results.url
    results.goto("about:blank")
    results.goto(address)
    assert shown() == [2] and card.locator(".photo").get_attribute("alt") == "One zebra."


def test_touching_a_word_shows_its_photo_and_keeps_the_method(results):
    card = results.locator("figure").nth(4)
    other = card.locator(".line:not(.current) mark").first
    other.evaluate("mark => mark.scrollIntoView()")
    assert card.locator(".photo").bounding_box()["y"] < 0
    touch(other)
    photo, nav = card.locator(".photo").bounding_box(), results.locator("nav").bounding_box()
    assert nav["height"] <= photo["y"] < other.bounding_box()["y"] < results.viewport_size["height"]
    assert card.locator(".current small").inner_text().startswith("b cat")
