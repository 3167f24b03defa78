"""The viewer and the report's gallery in a real browser, judged by the pixels on its screen."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from panocap.regions.region import Region
from panocap.report.cards import PALETTE, result_card
from panocap.report.viewer import write_captions
from tests.report.test_pages import report
from tests.support.galleries import dressed_man, gallery

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

SHIRT, MAN, NOTHING = (0.45, 0.5), (0.7, 0.5), (0.5, 0.1)  # Shares of the height and the width.


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def phone(browser):
    size, errors = {"width": 320, "height": 640}, []
    page = browser.new_page(offline=True, viewport=size, has_touch=True, is_mobile=True)
    page.on("pageerror", errors.append)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") == 320 and not errors
    page.close()


def seen(page):
    pixels = np.array(Image.open(io.BytesIO(page.locator(".frame").screenshot())).convert("RGB"))
    places = (np.multiply(place, pixels.shape[:2]).astype(int) for place in (SHIRT, MAN, NOTHING))
    return np.array([pixels[y, x] for y, x in places], float)


def test_a_phrase_and_its_mask_share_a_colour_and_a_touch_lights_a_word(phone, tmp_path):
    result = dressed_man(tmp_path, f"{'long' * 30}.png")
    write_captions(tmp_path / "page.html", [result_card(result)])
    phone.goto((tmp_path / "page.html").as_uri())
    assert phone.get_by_alt_text(result.caption).is_visible()
    assert phone.locator("mark").all_inner_texts() == ["A red shirt", "a man"]
    styles = phone.locator("mark").evaluate_all(
        "all => all.map(mark => getComputedStyle(mark).backgroundColor)"
    )
    shirt, man = np.array(list(map(ImageColor.getrgb, styles)))
    at_rest = seen(phone)
    assert at_rest == pytest.approx(np.array([85 + shirt / 3, 85 + man / 3, [128] * 3]), abs=3)

    word = phone.locator(".word").nth(2)
    place = word.bounding_box()
    word.tap()
    lit = 0.45 * 128 + 0.55 * np.outer([0.9, 0.2, 0], shirt)
    assert seen(phone) == pytest.approx(lit, abs=3)
    assert phone.locator("output").inner_text() == "part 70%, person 20%"
    assert word.bounding_box() == place and place["height"] >= 24
    phone.keyboard.press("Tab")
    assert phone.locator(".pointed").inner_text() == "on"
    phone.locator("h1").tap()
    assert seen(phone) == pytest.approx(at_rest)


def test_the_script_draws_any_mask_as_pycocotools_decodes_it(phone, tmp_path):
    pixels = np.random.default_rng(0).random((300, 400)) < np.linspace(-1, 2, 400)
    result = dressed_man(tmp_path)
    result.regions[1] = Region.from_pixels("noise", "things", pixels)
    write_captions(tmp_path / "page.html", [result_card(result)])
    phone.goto((tmp_path / "page.html").as_uri())
    phone.locator(".word").nth(5).tap()
    drawn = phone.evaluate(
        """canvas.getContext("2d").getImageData(0, 0, 400, 300).data
        .filter((_, i) => i % 4 === 1).join()"""
    )
    green = ImageColor.getrgb(PALETTE[1])[1]
    assert np.array_equal(np.array(drawn.split(","), int), green * pixels.ravel())


def test_the_gallery_is_searched_sorted_and_filtered(phone, tmp_path):
    methods, examples = gallery(tmp_path, {"a": [20] * 15, "b": [0, *range(20, 34)]})
    for example in examples[:3]:
        example.captions["b"] = replace(example.captions["b"], words=["one", "zebra"])
    report(tmp_path, methods, examples)
    phone.goto((tmp_path / "report.html").as_uri())
    phone.get_by_role("link", name="Test photos").tap()
    assert 0 < phone.locator("#photos").bounding_box()["y"] < 100

    def shown(**choices):
        for name, value in choices.items():
            phone.select_option(f"[name={name}]", value)
        return [int(title[3:5]) for title in phone.locator(".title").all_text_contents()]

    assert shown() == list(range(14, 2, -1))
    phone.get_by_text("Show more").tap()
    assert shown() == list(range(14, -1, -1)) and phone.locator("#more").is_hidden()
    assert shown(order="gap")[:2] == [0, 14]
    assert shown(keep="differ", order="loss") == [0, 1, 2]
    assert shown(keep="same") == list(range(3, 15))
    assert shown(keep="loses") == [0]
    assert shown(keep="wins")[0] == 2 and phone.inner_text("#count") == "Matching: 13"
    phone.fill("[name=search]", "Zebra one")
    assert shown() == [2] and phone.get_attribute(".photo", "alt") == "one zebra"
    assert shown(method="0", baseline="1") == [0]
    assert phone.get_attribute(".photo", "alt") == "a cat"
    assert phone.locator(".overlay:visible").get_attribute("data-line") == "0"
