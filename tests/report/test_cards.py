"""How a caption is cut into phrases and words, and what each of them lights."""

import numpy as np
import pytest

from panocap.api import Phrase, Result
from panocap.data.words import tokenise
from panocap.report.cards import pieces, result_card, word_spans
from tests.support.galleries import LEFT, RIGHT
from tests.support.makers import picture, rectangle

NO_WEIGHTS = np.array([])


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ('Outdoors: a "blue" bike.  Wet!', "Outdoors a blue bike Wet"),
        ("red,white - (dog\u2019s) T-shirt--on", "red white dog\u2019s T-shirt on"),
        ("\u732b\u72ac\u3002a", "\u732b \u72ac a"),
        ("Cafe\u0301. \ufb01sh \u0130zmir", "Cafe\u0301 \ufb01sh \u0130zmir"),
    ],
)
def test_words_are_found_in_the_caption_as_it_is_written(caption, words):
    assert [caption[start:end] for start, end in word_spans(caption)] == words.split()
    weights = np.ones((len(tokenise(caption)), 1))
    assert "".join(piece.text for piece in pieces(caption, [], [LEFT], weights)) == caption


def test_phrases_share_a_number_only_if_they_share_their_regions():
    regions = [0, 1], [], [0], [1, 0]
    phrases = [Phrase("", 2 * n, 2 * n + 2, own, 1) for n, own in enumerate(regions)]
    cut = pieces("A b, c d. E, f g h!", phrases, [LEFT, RIGHT], NO_WEIGHTS)
    assert [(piece.text, piece.number, len(piece.masks)) for piece in cut if piece.kind] == [
        ("A b", 1, 2),
        ("c d", 0, 0),
        ("E, f", 2, 1),
        ("g h", 1, 2),
    ]


@pytest.mark.parametrize(("rows", "words"), [(3, ["3", "5", "m"]), (2, ["3.5", "m"]), (4, [])])
def test_words_that_tokenising_would_split_keep_their_weights(rows, words):
    cut = list(pieces("3.5 m", [], [LEFT], np.ones((rows, 1))))
    assert [piece.text for piece in cut if piece.kind] == words
    assert "".join(piece.text for piece in cut) == "3.5 m"


def test_a_word_lights_masks_by_their_weights_and_cells_by_the_strongest():
    regions = [LEFT, RIGHT, *(rectangle((x, 0, x + 9, 9), kind="grid") for x in (0, 9))]
    [word] = (p for p in pieces("on", [], regions, np.array([[0.01, 0.3, 0.04, 0.02]])) if p.kind)
    assert word.masks == [(RIGHT.mask, 0.3), (regions[2].mask, 1), (regions[3].mask, 0.5)]


def test_the_things_found_have_no_internal_label():
    kinds = {"part": "things", "bus group": "things", "cat": "things", "raw-material": "stuff"}
    regions = [rectangle((0, 0, 9, 9), label, kind) for label, kind in kinds.items()]
    assert result_card(Result("a", "b", regions=regions), picture()).things == ["bus", "cat"]
