"""Training the grounder's heads, one after another. The networks under them stay frozen."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import ceil
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from panocap.data.phrases import Sentence
from panocap.grounding.claims import Claim, claim_of, claims_of
from panocap.grounding.evidence import Evidence
from panocap.grounding.frames import Frames, Marked
from panocap.grounding.heads import LINKED, NONE, RIVALS, Signals
from panocap.grounding.model import GroundingModel
from panocap.grounding.tagger import BEGINS, INSIDE, OUTSIDE, tokens_of
from panocap.runtime.progress import log

_IGNORED = -100


@dataclass(frozen=True)
class Question:
    claim: Claim
    is_true: bool


def _train(
    name: str,
    module: nn.Module,
    loss_of: Callable[[Tensor], Tensor],
    examples: int,
    batch: int,
    epochs: int,
    decay: float = 0.05,
) -> None:
    """`loss_of` takes the indices of some examples."""
    optimiser = torch.optim.AdamW(module.parameters(), weight_decay=decay)
    batches = ceil(examples / batch)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, batches * epochs + 2)
    module.train()
    for _ in range(epochs):
        total = 0.0
        for rows in torch.randperm(examples).tensor_split(batches):
            optimiser.zero_grad()
            (loss := loss_of(rows)).backward()
            optimiser.step()
            schedule.step()
            total += loss.item() / batches
    module.eval()
    log.info(f"the {name} has a loss of {total:.3f} on its {examples:,} examples")


def fit_tagger(model: GroundingModel, frames: Frames, count: int, random: Random) -> None:
    """On `count` annotated sentences, and as many drawn ones."""
    marked = random.sample(frames.annotated, min(count, len(frames.annotated)))
    marked = sorted(
        [*marked, *(frames.draw(random) for _ in range(count))], key=lambda m: len(m[0])
    )
    batches = []
    for first in range(0, len(marked), 32):
        some = marked[first : first + 32]
        vectors, is_token = model.reader([[t[0] for t in tokens_of(text)] for text, _ in some])
        tags = nn.utils.rnn.pad_sequence(list(map(_tags, some)), True, _IGNORED)
        batches.append((vectors.half(), is_token, tags.to(vectors.device)))

    def loss_of(rows: Tensor) -> Tensor:
        vectors, is_token, tags = batches[rows[0]]
        with model.hardware.autocast():
            logits = model.heads.tagger(vectors.float(), is_token)
        return functional.cross_entropy(logits.float().mT, tags)

    _train("tagger", model.heads.tagger, loss_of, len(batches), 1, epochs=5)


def _tags(marked: Marked) -> Tensor:
    text, spans = marked
    tags = {
        at: INSIDE if at > start else BEGINS for start, end in spans for at in range(start, end)
    }
    return torch.tensor([tags.get(token.start(), OUTSIDE) for token in tokens_of(text)])


def fit_link(
    model: GroundingModel,
    claims: Sequence[Claim],
    names: Sequence[str],
    class_of: Callable[[str], str],
) -> None:
    """Which of DETR's classes a phrase names. `names` are the classes' synonyms."""
    counts = Counter(Claim(claim.noun, claim.is_plural) for claim in claims)
    common = [claim for claim, _ in counts.most_common(RIVALS)]
    model.heads.owl_rivals, model.heads.siglip_rivals = model.queries((common * RIVALS)[:RIVALS])
    # Few captions name a rare class, so its synonyms come several times.
    examples = [*counts, *[claim_of(name + end) for name in names for end in ("", "", "", "s")]]
    queries = model.networks.owl_queries([claim.prompt for claim in examples])
    ids = {name: id for id, name in enumerate(model.networks.class_names)}
    none = len(model.networks.class_names)
    labels = torch.tensor([ids.get(class_of(c.noun), none) for c in examples]).to(queries.device)

    def loss_of(rows: Tensor) -> Tensor:
        return functional.cross_entropy(model.heads.link(queries[rows]), labels[rows])

    _train("link", model.heads.link, loss_of, len(examples), 128, epochs=15)


def pointing_examples(
    model: GroundingModel, photos: Iterable[tuple[Evidence, list[Sentence]]]
) -> tuple[Signals, Tensor]:
    """With each candidate's IoU: [phrases, candidates, 2], with the merged box and with any box."""
    parts, overlaps = [], []
    for seen, sentences in photos:
        claims = [claims_of(s.text, [s.spans[p.span] for p in s.phrases]) for s in sentences]
        flat = [claim for of_sentence in claims for claim in of_sentence]
        # The pointer has no use for SigLIP, whose embeddings of all these phrases would take long.
        owl = model.networks.owl_queries([claim.prompt for claim in flat])
        nothing, seen = model.heads.siglip_rivals[:1], seen.map(Tensor.float)
        with torch.no_grad():
            parts.append(model.heads.signals(seen, nothing, flat, owl, nothing[[0] * len(flat)]))
        phrases = (phrase for sentence in sentences for phrase in sentence.phrases)
        for boxes, phrase in zip(parts[-1].boxes, phrases, strict=True):
            true = boxes.new_tensor(phrase.boxes)
            merged = torch.cat([true[:, :2].amin(0), true[:, 2:].amax(0)])[None]
            overlaps.append(torch.stack([box_iou(boxes, t).amax(1) for t in (merged, true)], 1))
    return Signals.joined(parts), torch.stack(overlaps).nan_to_num()


def fit_pointer(model: GroundingModel, signals: Signals, overlaps: Tensor) -> None:
    def loss_of(rows: Tensor) -> Tensor:
        whole, member = model.heads.pointing(signals[rows]).unbind(2)
        merged, single = overlaps[rows].unbind(2)
        # Any box that matches is right, and a closer one is better.
        target = (8 * merged).masked_fill(merged < 0.5, NONE).softmax(1)
        losses = functional.cross_entropy(whole, target, reduction="none") * (merged >= 0.5).any(1)
        quality = single * (single >= 0.5)
        return losses.mean() + 5 * functional.binary_cross_entropy_with_logits(member, quality)

    _train("pointer", model.heads.pointer, loss_of, len(overlaps), 64, epochs=10, decay=0.2)


def presence_examples(
    model: GroundingModel, photos: Iterable[tuple[Evidence, list[Question]]]
) -> tuple[Signals, Tensor]:
    parts, answers = [], []
    for seen, questions in photos:
        parts.append(model.signals(seen, [q.claim for q in questions]))
        answers += [question.is_true for question in questions]
    return (signals := Signals.joined(parts)), signals.summary.new_tensor(answers)


def fit_judge(model: GroundingModel, signals: Signals, answers: Tensor) -> None:
    """True and false phrases weigh the same, both among DETR's classes and outside them."""
    groups = (2 * (signals.summary[:, LINKED] > 0.5) + answers).long()
    weights = (groups // 2).bincount()[groups // 2] / groups.bincount()[groups] / 2

    def loss_of(rows: Tensor) -> Tensor:
        # At times a class must do without DETR, and so teaches what other words need.
        with_detector = (torch.rand(len(rows), 1) > 0.3).to(answers.device)
        logits = model.heads.presence(signals[rows], with_detector)
        return functional.binary_cross_entropy_with_logits(logits, answers[rows], weights[rows])

    _train("judge", model.heads.judge, loss_of, len(answers), 128, epochs=10, decay=1)


@torch.no_grad()
def fit_coupling(
    model: GroundingModel, signals: Signals, answers: Tensor, counts: list[int]
) -> None:
    """Each held-out photo gives a true caption, and that caption with one false phrase more."""
    captions = []
    chances = model.heads.present(signals).split(counts)
    for present, is_true in zip(chances, answers.bool().split(counts), strict=True):
        true = present[is_true].tolist()
        captions += [(true, [*true, false]) for false in present[~is_true].tolist()]

    def error(coupling: float) -> float:
        model.heads.coupling.fill_(coupling)
        supports = (
            (model.heads.support(true), model.heads.support(false)) for true, false in captions
        )
        return sum((1 - true) ** 2 + false**2 for true, false in supports)

    model.heads.coupling.fill_(min((1, 1.25, 1.5, 2, 3, 5), key=error))
    log.info(f"the coupling of a caption's phrases is {float(model.heads.coupling):g}")
