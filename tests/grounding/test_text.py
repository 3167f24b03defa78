"""What the grounder reads in a caption without any network."""

from random import Random

import pytest

from panocap.data.phrases import _marked
from panocap.data.readers.cleaning import blanked
from panocap.grounding.claims import Claim, claim_of, claims_of, pruned, sentences
from panocap.grounding.frames import Frames


def spans_of(text, *phrases):
    return [(text.index(phrase), text.index(phrase) + len(phrase)) for phrase in phrases]


@pytest.mark.parametrize(
    ("phrase", "claim", "prompt"),
    [
        ("The White van", Claim("white van"), "a photo of a white van"),
        ("three people", Claim("people", True, 3), "a photo of people"),
        ("one of his 2 dogs", Claim("dogs", True, 1), "a photo of dogs"),
        ("two sheep", Claim("sheep", True, 2), "a photo of sheep"),
        ("a herd of elephants", Claim("herd of elephants", True), "a photo of herd of elephants"),
        ("another orange cookie", Claim("orange cookie"), "a photo of an orange cookie"),
        ("the grass", Claim("grass"), "a photo of a grass"),
        ("a bus", Claim("bus"), "a photo of a bus"),
    ],
)
def test_a_phrase_gives_its_noun_and_its_number(phrase, claim, prompt):
    assert claim_of(phrase) == claim and claim.prompt == prompt


def test_a_side_and_a_neighbour_count_within_their_sentence_only():
    text = "A man in a hat is on the far left. His left hand holds a cup. See the rightmost dog."
    claims = claims_of(
        text, spans_of(text, "A man", "a hat", "His left hand", "a cup", "the rightmost dog")
    )
    assert [claim.side for claim in claims] == [0, -1, 0, 0, 1]
    assert [claim.is_joined for claim in claims] == [True, False, True, False, False]


def test_sentences_end_at_stops_and_line_breaks_but_not_inside_names_or_numbers():
    parts = ['Mr. J. Doe holds a 3.5 kg sign: "Stop!"', "A dog, e.g. a pug.", "1. A list", "End"]
    text = f"{parts[0]}  {parts[1]}\n\n{parts[2]}\n{parts[3]}"
    assert [text[start:end] for start, end in sentences(text)] == parts


def test_pruning_drops_whole_sentences_and_keeps_paragraphs_apart():
    text = "A cat. A dog.\n\nA cow. A hen. "
    assert pruned(text, []) == text
    assert pruned(text, spans_of(text, "A cat")) == "A dog.\n\nA cow. A hen."
    assert pruned(text, spans_of(text, "A dog", "A cow")) == "A cat.\n\nA hen."
    assert pruned(text, [(0, len(text))]) == ""


def test_markers_and_reasoning_are_blanked_in_place():
    text = "<think>Is it a cow?</think>## A **red** bus<|im_end|>"
    plain = blanked(text)
    assert len(plain) == len(text) and plain.split() == ["A", "red", "bus"]
    assert plain.index("red") == text.index("red")


def test_the_tagger_is_taught_only_phrases_that_name_things():
    line = (
        "[/EN#1/other A picture of a big , brown dog] in [/EN#0/notvisual the air] near "
        "[/EN#2/people a group of people] on [/EN#3/other a sunny day] ."
    )
    frames = Frames([_marked(line, {"1": [[0, 0, 1, 1]]})], ["zebra"])
    [(text, spans)] = frames.annotated
    assert [text[start:end] for start, end in spans] == ["brown dog", "a group of people"]
    random = Random(0)
    for text, spans in (frames.draw(random) for _ in range(500)):
        assert not {*text} & {*"<>[]|"}
        for start, end in spans:
            phrase = text[start:end]
            assert phrase == phrase.strip() and "," not in phrase and "atmosphere" not in phrase
            assert not text[:start].lower().endswith(("no ", "without ")), text
