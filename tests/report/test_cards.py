"""Which colour a phrase gets, and that its masks show in it."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor

from panocap.api import PanocapError, Phrase, Result
from panocap.report.cards import PALETTE, Line, overlay, tied
from panocap.report.drawing import draw_result
from tests.support.galleries import LEFT, RIGHT, dressed_man
from tests.support.makers import rectangle

COLOURS = [ImageColor.getrgb(colour) for colour in PALETTE]


def phrases(*regions):
    return [Phrase("", place, place + 1, own, 1) for place, own in enumerate(regions)]


def test_phrases_share_a_colour_only_if_they_share_their_regions():
    ties = tied(phrases([0, 1], [], [0], [1, 0]), [LEFT, RIGHT])
    assert [(tie.places.start, PALETTE.index(tie.colour)) for tie in ties] == [
        (0, 0),
        (2, 1),
        (3, 0),
    ]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0)])
def test_a_part_shows_on_its_whole_and_a_group_under_its_members(order):
    regions = [rectangle((0, 0, 64, 48)), LEFT, RIGHT, rectangle((8, 8, 16, 16))]
    ties = tied(phrases(*([place] for place in order)), regions)
    pixels = np.array(overlay(ties, (128, 96)).convert("RGBA"))
    group, left, right, part = (COLOURS[order.index(place)] for place in range(4))
    places = {(0, 40): group, (60, 30): left, (60, 100): right, (24, 24): part}
    assert {place: tuple(pixels[place][:3]) for place in places} == places
    assert pixels[0, 40, 3] == 255 and 0 < pixels[24, 24, 3] < 128


def test_words_of_a_script_without_spaces_get_none():
    line = Line(["\u732b", "\u72ac", "a", "b"], {}, [])
    assert [line.gap(place) for place in range(4)] == ["", "", " ", " "]


def test_a_drawing_has_each_colour_in_the_photo_and_in_the_caption(tmp_path):
    result = dressed_man(tmp_path)
    pixels = np.array(draw_result(result, width=400))
    for part in (pixels[:300], pixels[300:]):
        assert [(part == colour).all(2).any() for colour in COLOURS[:3]] == [True, True, False]
    assert tuple(pixels[280, 20]) == (128, 128, 128)
    in_memory = draw_result(replace(result, path=None), Image.open(result.path), 400)
    assert np.array_equal(in_memory, pixels)

    result = replace(result, caption=f"{result.caption} " * 5, words=[])
    long = np.array(draw_result(result, width=400))
    assert len(long) > len(pixels) + 30 and (long[300:, -3:] == 255).all()
    with pytest.raises(PanocapError, match=r"gone\.jpg cannot be drawn: No such file"):
        draw_result(Result("gone.jpg", "a cat"))
