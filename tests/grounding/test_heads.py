"""The grounder's arithmetic, against the same written out plainly."""

import math
from random import Random

import numpy as np
import pytest
import torch

from panocap.grounding.claims import Claim, claim_of
from panocap.grounding.heads import Heads, Signals
from panocap.grounding.model import GroundingModel
from panocap.grounding.questions import Described, questions_for
from panocap.networks.pretrained import as_input
from tests.support.makers import CPU, picture


def test_evidence_gives_the_logits_and_boxes_of_owl_vit_itself(tiny_grounder):
    networks, photo = GroundingModel.read(tiny_grounder, CPU).networks, picture(64, 64)
    texts = ["a photo of a red ball on the grass", "a dog"]
    statistics = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
    batch = networks.owl_tokenizer(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        true = networks.owl(
            batch.input_ids, as_input([photo], "cpu", *statistics), batch.attention_mask
        )
    seen = next(networks.see([photo])).map(torch.Tensor.float)
    logits = seen.keys @ networks.owl_queries(texts).T + seen.bias[:, None]
    assert torch.allclose(logits, true.logits[0], atol=0.01) and true.logits.std() > 0.05
    x, y, width, height = true.pred_boxes[0].T
    corners = torch.stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 1)
    assert torch.allclose(seen.boxes, corners.clamp(0, 1), atol=0.001)


def test_support_lies_between_the_product_and_the_least_chance():
    heads, chances = Heads(4, 4, 4, 2), [0.9, 0.8, 0.6]
    assert heads.support(chances) == pytest.approx(math.prod(chances)) and heads.support([]) == 1
    heads.coupling.fill_(2)
    assert heads.support(chances) == pytest.approx(math.exp(-math.hypot(*map(math.log, chances))))
    assert math.prod(chances) < heads.support(chances) < 0.6 == pytest.approx(heads.support([0.6]))


def test_a_plural_gets_its_members_a_count_limits_them_and_a_side_chooses(monkeypatch):
    left, middle, right = ([x, 0, x + 0.2, 1] for x in (0, 0.4, 0.8))
    head, far_off = [0.45, 0, 0.55, 0.2], [0, 0, 0.05, 0.05]
    boxes = torch.tensor([middle, head, right, left, far_off])
    logits = torch.tensor([2, 1.5, 1, 0.5, -6])[None, :, None].expand(5, -1, 2)
    monkeypatch.setattr(heads := Heads(4, 4, 4, 2), "pointing", lambda _: logits)
    claims = [Claim("man"), Claim("men", True), Claim("men", True, 2)]
    claims += [Claim("man", side=-1), Claim("man", side=1)]
    answers = heads.point(Signals(*[None] * 3, boxes.expand(5, -1, -1), None, None), claims)
    assert [chosen for chosen, _ in answers] == [[0], [0, 2, 3], [0, 2], [3], [2]]


def test_no_false_question_is_about_what_a_photo_is_known_to_hold():
    classes, others = ["dog", "cat", "cow", "car"], ["red hat", "sky", "field", "man", "lamp"]
    random, photos = Random(0), []
    for overview in np.random.default_rng(0).normal(size=(80, 4)):
        held = set(random.sample(classes, 2))
        claims = list(map(claim_of, [min(held), *random.sample(others, 2)]))
        photos.append(Described(claims, held if photos else None, torch.tensor(overview)))
    asked = questions_for(photos, lambda noun: noun * (noun in classes), random)
    for photo, questions in zip(photos, asked, strict=True):
        true = {claim.noun for claim in photo.claims} | (photo.objects or set())
        assert {q.claim.noun for q in questions if q.is_true} == true
        assert not any(q.claim.noun in true for q in questions if not q.is_true)
    assert not any(q.claim.noun in classes for q in asked[0] if not q.is_true)
    false = {q.claim.noun for questions in asked for q in questions if not q.is_true}
    assert {"woman", "blue hat", "sky", "cow"} <= false and any(
        " " not in n and len(n) > 5 for n in false
    )
