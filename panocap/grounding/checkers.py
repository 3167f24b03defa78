"""The grounder and its baselines as checkers: each scores a caption's phrases, and the whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from panocap.grounding.claims import Span, claims_of
from panocap.grounding.evidence import Evidence
from panocap.grounding.heads import LINKED, SUMMARY
from panocap.grounding.model import GroundingModel

GROUNDER, WITHOUT_DETECTOR = "The grounder", "The grounder without DETR"
PROBABILITIES = (GROUNDER, WITHOUT_DETECTOR, "DETR alone")  # The other checkers' scores only rank.


@dataclass(frozen=True)
class Scored:
    spans: list[Span]
    phrases: dict[str, list[float]]  # By checker. Higher is truer.
    whole: dict[str, float]


@torch.no_grad()
def score_captions(
    model: GroundingModel, seen: Evidence, texts: Sequence[str], embedded: torch.Tensor
) -> list[Scored]:
    """`embedded` has SigLIP's embedding of each text."""
    scored = []
    spans = model.phrases(texts)
    claims = [claims_of(*pair) for pair in zip(texts, spans, strict=True)]
    flat = [claim for of_text in claims for claim in of_text]
    signals = model.signals(seen, flat) if flat else None
    rows = torch.arange(len(flat)).split(list(map(len, claims)))
    similarities = (embedded @ seen.overview.float()).tolist()
    for text, of_text, own, row, similarity in zip(
        texts, spans, claims, rows, similarities, strict=True
    ):
        columns = [torch.ones(0)] * 5
        if signals and own:
            ours = signals[row]
            summary, best = ours.summary, seen.classes.float().amax(0)
            columns = [
                model.heads.present(ours),
                model.heads.present(ours, with_detector=False),
                ours.link @ best + 1 - summary[:, LINKED],  # It lets other words pass.
                summary[:, SUMMARY.index("owl")].sigmoid(),
                summary[:, SUMMARY.index("siglip")],
            ]
        names = (*PROBABILITIES, "OWL-ViT alone", "SigLIP noun by noun")
        phrases = {name: column.tolist() for name, column in zip(names, columns, strict=True)}
        whole = {name: min(scores, default=1) for name, scores in phrases.items()}
        whole |= {name: model.support(own, phrases[name]) for name in (GROUNDER, WITHOUT_DETECTOR)}
        unphrased = {"SigLIP on the whole caption": similarity, "Length alone": -len(text.split())}
        for name, score in unphrased.items():
            phrases[name], whole[name] = [score] * len(own), score
        scored.append(Scored(of_text, phrases, whole))
    return scored
