"""The grounder's trained parts: from evidence and a phrase, to a verdict and to boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_area, box_iou, nms, roi_align

from panocap.grounding.claims import Claim
from panocap.grounding.evidence import Evidence
from panocap.grounding.tagger import Tagger

RIVALS = 256  # Common nouns. A box that fits one of them far better is seldom the phrase's.
# What `Signals.summary` says of a phrase. The last three are zero if DETR has no class for it.
SUMMARY = ("owl", "owl top", "owl margin", "size", "siglip", "siglip window", "siglip margin")
SUMMARY += ("linked", "detr", "detr size")  # type: ignore[assignment]
LINKED = SUMMARY.index("linked")
_PROPOSED, _DETECTED, _FEATURES, _COLOURS, _WIDTH = 24, 6, 24, 64, 96
# Training has as many false phrases as true ones. Captioners mostly invent objects of the common
# classes, and their other phrases, such as "a tiled floor", start from these odds of being true.
_OTHER_ODDS = 3.0
_SIDE = 12  # The logits that "on the left" adds, from the photo's right edge to its left.
_MEMBER, _NESTED, _MOST_MEMBERS = 0.45, 0.6, 12
NONE = -1e4


@dataclass(frozen=True)
class Signals:
    """What a photo's evidence says of [phrases], each with its own [candidates] boxes."""

    queries: Tensor  # [phrases, D]: OWL-ViT's.
    link: Tensor  # [phrases, classes]: the chance that the phrase names each of DETR's classes.
    summary: Tensor  # [phrases, SUMMARY]
    boxes: Tensor  # [phrases, candidates, 4]. The first is OWL-ViT's best.
    features: Tensor  # [phrases, candidates, features]
    colours: Tensor  # [phrases, candidates, 64]

    @classmethod
    def joined(cls, parts: Sequence["Signals"]) -> "Signals":
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: Tensor) -> "Signals":
        return Signals(*(tensor[rows] for tensor in vars(self).values()))


class _Scorer(nn.Module):
    """Weighs features in the light of the phrase, and matches a box's colours with the phrase."""

    def __init__(self, features: int, text: int, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.standardise = nn.BatchNorm1d(features, affine=False)
        self.text = nn.Sequential(nn.BatchNorm1d(text, affine=False), nn.Dropout(dropout))
        self.text.append(narrow := nn.Linear(text, 24))
        nn.init.normal_(narrow.weight, std=0.01)
        self.colours = nn.Linear(_COLOURS, 12)
        self.direct = nn.Linear(features, outputs)
        self.hidden = nn.Sequential(nn.Linear(features + 24, width), nn.GELU())
        self.hidden.extend([nn.Linear(width, width), nn.GELU(), nn.Linear(width, outputs)])

    def forward(self, features: Tensor, colours: Tensor, queries: Tensor) -> Tensor:
        """[phrases, candidates, outputs]"""
        features = self.standardise(features.mT).mT
        text, hues = self.text(queries)[:, None].expand(-1, features.shape[1], -1).chunk(2, 2)
        inputs = torch.cat([features, text, hues * self.colours(colours.sqrt())], 2)
        return self.direct(features) + self.hidden(inputs)


class Heads(nn.Module):
    owl_rivals: Tensor
    siglip_rivals: Tensor
    coupling: Tensor

    def __init__(self, reader: int, owl: int, siglip: int, classes: int) -> None:
        super().__init__()
        self.sizes = {"reader": reader, "owl": owl, "siglip": siglip, "classes": classes}
        self.tagger = Tagger(reader)
        self.link = nn.Sequential(nn.BatchNorm1d(owl, affine=False), nn.Dropout(0.1))
        self.link.extend([nn.Linear(owl, 256), nn.GELU(), nn.Linear(256, classes + 1)])
        self.pointer = _Scorer(_FEATURES, owl, _WIDTH, 2, dropout=0.3)
        self.judge = _Scorer(len(SUMMARY), owl, 32, 1, dropout=0.5)
        self.register_buffer("owl_rivals", torch.zeros(RIVALS, owl))
        self.register_buffer("siglip_rivals", torch.zeros(RIVALS, siglip))
        self.register_buffer("coupling", torch.ones(()))

    def signals(
        self, seen: Evidence, windows: Tensor, claims: Sequence[Claim], owl: Tensor, siglip: Tensor
    ) -> Signals:
        """`windows` are SigLIP's vectors of parts of the photo, and `claims` are of one caption."""
        link = self.link(owl).softmax(1)[:, :-1]  # The last class is "none of them".
        proposed, detected = owl @ seen.keys.T + seen.bias, link @ seen.classes.T
        every = torch.cat([seen.boxes, seen.detections])
        overlap = box_iou(seen.boxes, seen.detections).nan_to_num()
        # Each detector's boxes borrow the other's scores, from the boxes that they overlap most.
        twin = torch.cat([torch.arange(len(seen.boxes)).to(owl.device), overlap.argmax(0)])
        agreed = (overlap.square() * detected[:, None]).amax(2)
        chosen = torch.cat(
            [
                torch.stack([_best_distinct(seen.boxes, row) for row in proposed]),
                len(seen.boxes) + detected.topk(_DETECTED).indices,
            ],
            1,
        )
        boxes, logits = every[chosen], proposed.gather(1, twin[chosen])
        rival = (seen.keys @ self.owl_rivals.T).logsumexp(1) + seen.bias
        areas, margins = box_area(every)[chosen], logits - rival[twin[chosen]]
        sureness = torch.cat([agreed, detected], 1).gather(1, chosen)
        any_class = seen.classes.amax(1)
        is_object = torch.cat([(overlap.square() * any_class).amax(1), any_class])[chosen]
        linked = link.sum(1, keepdim=True)
        own = [logits, logits - logits[:, :1], margins, sureness, is_object, areas.sqrt()]
        own += [(areas + 1e-4).log(), chosen >= len(seen.boxes), linked]
        own += [owl.new_tensor([[claim.is_plural] for claim in claims])]
        columns = [*own, *boxes.unbind(2), *_relations(boxes, logits, sureness, claims)]
        features = torch.stack([column.expand_as(logits).float() for column in columns], 2)

        whole, best_class = siglip @ seen.overview, seen.classes.max(0)
        summary = [logits[:, 0], logits[:, :5].mean(1), margins[:, 0], areas[:, 0].sqrt(), whole]
        summary += [(siglip @ windows.T).amax(1)]
        summary += [whole - (self.siglip_rivals @ seen.overview).topk(8).values.mean()]
        summary += [linked[:, 0], link @ best_class.values.logit(1e-4)]
        summary += [link @ box_area(seen.detections)[best_class.indices].sqrt()]
        cells = [boxes.flatten(0, 1) * seen.colours.shape[1]]
        colours = roi_align(seen.colours[None], cells, 1, aligned=True).view(*chosen.shape, -1)
        return Signals(owl, link, torch.stack(summary, 1), boxes, features, colours)

    def presence(self, signals: Signals, with_detector: Tensor | bool = True) -> Tensor:
        """[phrases] logits, at even odds. Without the detector, no phrase has a class."""
        summary = signals.summary.clone()
        summary[:, LINKED:] *= with_detector
        return self.judge(summary[:, None], signals.colours[:, :1], signals.queries)[:, 0, 0]

    def present(self, signals: Signals, with_detector: bool = True) -> Tensor:
        prior = (1 - signals.summary[:, LINKED]) * torch.tensor(_OTHER_ODDS).log()
        return (self.presence(signals, with_detector) + prior).sigmoid()

    def support(self, present: Sequence[float]) -> float:
        """The chance that all are present, by Gumbel's copula.

        A `coupling` of 1 gives the product of the chances, and a large one gives the least of them.
        """
        surprise = -torch.tensor(present, dtype=torch.float64).clamp(min=1e-9).log()
        return float((-torch.linalg.vector_norm(surprise, float(self.coupling))).exp())

    def pointing(self, signals: Signals) -> Tensor:
        """[phrases, candidates, 2] logits: that a box is the whole answer, or one of several."""
        return self.pointer(signals.features, signals.colours, signals.queries)

    def point(self, signals: Signals, claims: Sequence[Claim]) -> list[tuple[list[int], float]]:
        """Each phrase's candidates, the likeliest first, and the pointer's weight on such boxes."""
        answers, all_logits = [], self.pointing(signals).cpu()
        for claim, boxes, logits in zip(claims, signals.boxes.cpu(), all_logits, strict=True):
            # A side chooses among the boxes that fit the words, and promotes no others.
            fits = (logits[:, 1] - logits[:, 1].max()).exp() > 0.1
            whole = logits[:, 0] + claim.side * fits * _SIDE * (boxes[:, ::2].mean(1) - 0.5)
            chosen = _members(boxes, logits[:, 1], claim.count) if claim.is_plural else []
            chosen = chosen if len(chosen) > 1 else [int(whole.argmax())]
            is_alike = box_iou(boxes, boxes[chosen]).amax(1) >= 0.5
            answers.append(
                (chosen, float(logits[:, int(len(chosen) > 1)].softmax(0) @ is_alike.float()))
            )
        return answers


def _best_distinct(boxes: Tensor, logits: Tensor) -> Tensor:
    """The indices of `_PROPOSED` boxes. If too few are distinct, the last comes again."""
    best = logits.topk(min(3 * _PROPOSED, len(logits)))
    kept = best.indices[nms(boxes[best.indices], best.values, 0.8)]
    return kept[torch.arange(_PROPOSED).clamp(max=len(kept) - 1)]


def _inside(first: Tensor, second: Tensor) -> Tensor:
    """[..., a, b]: the share of each of [..., a, 4] boxes that lies in each of [..., b, 4]."""
    a, b = first[..., None, :], second[..., None, :, :]
    shared = (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).clamp(min=0)
    return shared.prod(-1) / (a[..., 2:] - a[..., :2]).prod(-1).clamp(min=1e-6)


def _relations(
    boxes: Tensor, logits: Tensor, sureness: Tensor, claims: Sequence[Claim]
) -> list[Tensor]:
    """How each candidate lies among the phrase's others, and beside the neighbouring phrases."""
    within, votes = _inside(boxes, boxes), logits.softmax(1)[..., None]
    alike = within * within.mT
    columns = [(table @ votes)[..., 0] for table in (within, within.mT, alike, alike**3)]
    columns += [(table @ sureness[..., None])[..., 0].log1p() for table in (within, within.mT)]
    is_joined = logits.new_tensor([[claim.is_joined] for claim in claims])
    for shift, gate in (-1, is_joined), (1, is_joined.roll(1, 0)):
        theirs, their_votes = boxes.roll(shift, 0), votes.roll(shift, 0)
        for table in _inside(boxes, theirs), _inside(theirs, boxes).mT:
            share = (table @ their_votes)[..., 0]
            columns.append(gate * (share - (share * votes[..., 0]).sum(1, keepdim=True)))
    return columns


def _members(boxes: Tensor, logits: Tensor, count: int | None) -> list[int]:
    """The likeliest boxes that do not lie inside each other. A count lets less likely ones in."""
    within, chances = _inside(boxes, boxes), functional.sigmoid(logits)
    least, chosen = chances.max() * _MEMBER / (3 if count else 1), list[int]()
    for n in chances.argsort(descending=True).tolist():
        if chances[n] >= least and all(max(within[n, m], within[m, n]) < _NESTED for m in chosen):
            chosen.append(n)
    return chosen[: count or _MOST_MEMBERS]
