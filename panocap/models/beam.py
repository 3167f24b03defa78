"""Beam search over a whole batch, and the attention behind the captions that it finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from panocap.config.schema import Decoding
from panocap.data.vocabulary import END
from panocap.features.batch import Batch
from panocap.models.base import Model
from panocap.models.rollout import next_word
from panocap.networks.linear import one_batch


@dataclass(frozen=True)
class Hypothesis:
    words: list[int]  # Without END.
    log_probability: float  # With END, if it got there.
    finished: bool


@torch.inference_mode()
@one_batch()
def beam_search(model: Model, batch: Batch, settings: Decoding) -> list[list[Hypothesis]]:
    """Up to `beam` captions per photo, best first. Unfinished ones come after finished ones."""
    model.location = settings.location
    state = model.start(batch)
    photos, device = len(batch), state.photo.device
    words = torch.full((photos, 1, 1), END, device=device)  # [photos, beams, 1 + position]
    scores = torch.zeros(photos, 1, device=device)
    steps = []
    for _ in range(settings.max_words):
        output, state = model.step(state, words[:, :, -1].flatten())
        log_probabilities = next_word(model, output, settings.suppress_unknown)
        beams, vocabulary = scores.shape[1], log_probabilities.shape[1]
        candidates = (scores.view(-1, 1) + log_probabilities).view(photos, -1)
        scores, chosen = candidates.topk(min(settings.beam, candidates.shape[1]))
        parent = (
            chosen // vocabulary + beams * torch.arange(photos, device=device)[:, None]
        ).flatten()
        word = chosen % vocabulary
        words = torch.cat(
            [words.flatten(0, 1)[parent].unflatten(0, (photos, -1)), word[..., None]], 2
        )
        steps.append((words, scores))
        # A finished caption leaves the beam, and the next step fills its place.
        scores = scores.masked_fill(word == END, -torch.inf)
        state = state.select(parent)
    found = _hypotheses(steps)
    doubts = _doubts(model, batch, found) if settings.support else [{}] * photos
    return [_best(own, doubt, settings) for own, doubt in zip(found, doubts, strict=True)]


def _hypotheses(steps: list[tuple[Tensor, Tensor]]) -> list[list[Hypothesis]]:
    found: list[list[Hypothesis]] = [[] for _ in steps[0][1]]
    for position, step in enumerate(steps, 1):
        words, scores = (tensor.cpu().numpy() for tensor in step)
        ended = words[:, :, -1] == END
        for photo, beam in np.argwhere((ended | (position == len(steps))) & (scores > -np.inf)):
            caption = [word for word in words[photo, beam].tolist() if word != END]
            found[photo].append(
                Hypothesis(caption, float(scores[photo, beam]), bool(ended[photo, beam]))
            )
    return found


def _doubts(model: Model, batch: Batch, found: list[list[Hypothesis]]) -> list[dict[int, float]]:
    """For each photo, how far its regions speak against each word."""
    words = sorted(
        {END, *(word for own in found for hypothesis in own for word in hypothesis.words)}
    )
    support = model.support(batch, torch.tensor(words, device=batch.global_feature.device))
    if support is None:
        return [{}] * len(found)
    return [dict(zip(words, own, strict=True)) for own in (-support.T).relu().tolist()]


def _best(found: list[Hypothesis], doubt: dict[int, float], settings: Decoding) -> list[Hypothesis]:
    def rank(hypothesis: Hypothesis) -> tuple[bool, float]:
        length = len(hypothesis.words) + hypothesis.finished
        against = settings.support * sum(doubt.get(word, 0) for word in hypothesis.words)
        score = (hypothesis.log_probability - against) / length**settings.length_penalty
        return hypothesis.finished, score

    return sorted(found, key=rank, reverse=True)[: settings.beam]


@torch.inference_mode()
@one_batch()
def attention_of(
    model: Model, batch: Batch, attend: Sequence[Sequence[str]], captions: list[list[int]]
) -> list[dict[str, np.ndarray]]:
    """For each photo and view, [words, regions] weights: a pointer's, or else the attention."""
    longest, device = max(1, *map(len, captions)), batch.global_feature.device
    words = torch.tensor([[*own, *[END] * longest][:longest] for own in captions], device=device)
    photos: list[dict[str, np.ndarray]] = [{} for _ in captions]
    heads = model.point(batch, words).items() or _attended(model, batch, attend, words)
    for views, head in heads:
        for photo, weights in enumerate(head.cpu().numpy()):
            ends = np.cumsum([batch.views[view].counts[photo] for view in views])
            parts = np.split(weights[: len(captions[photo])], ends, 1)
            photos[photo].update(zip(views, parts[:-1], strict=True))  # The last part is padding.
    return photos


def _attended(
    model: Model, batch: Batch, attend: Sequence[Sequence[str]], words: Tensor
) -> list[tuple[Sequence[str], Tensor]]:
    state, steps = model.start(batch), []
    for word in functional.pad(words[:, :-1], (1, 0), value=END).T:
        _, state = model.step(state, word)
        steps.append(state.attention)
    heads = [torch.stack(head, 1) for head in zip(*steps, strict=True)]
    # A plug-in may read its views without attending to them.
    return list(zip(attend, heads, strict=True)) if heads else []
