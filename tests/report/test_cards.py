"""Which colour a phrase gets, and that its masks show in it."""

import numpy as np
import pytest
from PIL import ImageColor

from panocap.api import Phrase
from panocap.report.cards import PALETTE, Line, overlay, tied
from tests.support.galleries import LEFT, RIGHT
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
