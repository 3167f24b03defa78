"""Beam search over a whole batch, and the attention behind the captions that it finds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from panocap.config.schema import Decoding
from panocap.data.chunks import repeats
from panocap.data.vocabulary import Tokenizer
from panocap.features.batch import Batch
from panocap.models.base import Model
from panocap.models.rollout import next_token
from panocap.networks.linear import one_batch


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]  # Without the end.
    words: list[str]  # In lower case and without punctuation, as scores and pointers see them.
    text: str
    log_probability: float  # With that of the end, if the caption is finished.
    finished: bool
    score: float = 0  # The log-probability after the settings' penalties. It ranks the captions.


@torch.inference_mode()
@one_batch()
def beam_search(model: Model, batch: Batch, settings: Decoding) -> list[list[Hypothesis]]:
    """Up to `beam` captions per photo, best first. Unfinished ones come after finished ones."""
    model.location, tokenizer = settings.location, model.tokenizer
    state = model.start(batch)
    photos, device = len(batch), state.photo.device
    # A row per beam: its tokens from the start on, and its log-probability after each of them.
    tokens = torch.full((photos, 1), tokenizer.start, device=device)
    totals = scores = torch.zeros(photos, 1, device=device)
    captions: list[dict[object, Hypothesis]] = [{} for _ in range(photos)]
    steps = []
    for _ in range(settings.max_words * tokenizer.tokens_per_word):
        output, state = model.step(state, tokens[:, -1])
        log_probabilities = next_token(model, output, settings.suppress_unknown)
        beams, choices = scores.shape[1], log_probabilities.shape[1]
        candidates = (scores.view(-1, 1) + log_probabilities).view(photos, -1)
        scores, chosen = candidates.topk(min(settings.beam, candidates.shape[1]))
        first_rows = beams * torch.arange(photos, device=device)[:, None]
        parent, token = (chosen // choices + first_rows).flatten(), chosen % choices
        tokens = torch.cat([tokens[parent], token.view(-1, 1)], 1)
        totals = torch.cat([totals[parent], scores.view(-1, 1)], 1)
        steps.append([table[:, 1:].unflatten(0, (photos, -1)) for table in (tokens, totals)])
        # A finished caption leaves the beam, and the next step fills its place.
        scores = scores.masked_fill(token == tokenizer.end, -torch.inf)
        state = state.select(parent)
        if model.STOPS_EARLY:
            rows = steps[-1][0].tolist()
            too_long = [[len(tokenizer.decode(r)) > settings.max_words for r in p] for p in rows]
            _collect(captions, steps[-1], tokenizer, settings.max_words, np.array(too_long))
            done = np.array([[_has_enough(each.values(), settings)] for each in captions])
            scores = scores.masked_fill(torch.from_numpy(done | too_long).to(device), -torch.inf)
            if scores.isinf().all():
                break
    else:  # The tables are read only now, so that a GPU never waits.
        for step in steps:
            _collect(captions, step, tokenizer, settings.max_words, step is steps[-1])
    lists = [list(each.values()) for each in captions]
    penalties = _word_penalties(model, batch, lists) if settings.support else [{}] * photos
    return [_ranked(*pair, settings) for pair in zip(lists, penalties, strict=True)]


def _collect(
    photos: list[dict[object, Hypothesis]],
    step: list[Tensor],
    tokenizer: Tokenizer,
    max_words: int,
    is_last: np.ndarray | bool,
) -> None:
    """Add the captions of one step that have ended, or that get no further step."""
    tokens, totals = (table.cpu().numpy() for table in step)
    ended = tokens[:, :, -1] == tokenizer.end
    for photo, beam in np.argwhere((ended | is_last) & (totals[:, :, -1] > -np.inf)):
        finished = bool(ended[photo, beam])
        caption = tokens[photo, beam, : -1 if finished else None].tolist()
        if len(words := tokenizer.decode(caption)) > max_words:  # Possible with subwords.
            caption = caption[: tokenizer.spans(caption)[max_words - 1].stop]
            words, finished = words[:max_words], False
        total = float(totals[photo, beam, len(caption) + finished - 1])
        text = tokenizer.text(caption)
        photos[photo][*caption, finished] = Hypothesis(caption, words, text, total, finished)


def _has_enough(captions: Iterable[Hypothesis], settings: Decoding) -> bool:
    sound = (c.finished and not (settings.repetition and repeats(c.words)) for c in captions)
    return sum(sound) >= settings.beam


def _word_penalties(
    model: Model, batch: Batch, captions: list[list[Hypothesis]]
) -> list[dict[int, float]]:
    """For each photo, how unlikely its regions make each token."""
    written = (token for of_photo in captions for caption in of_photo for token in caption.tokens)
    tokens = sorted({model.tokenizer.end, *written})
    support = model.support(batch, torch.tensor(tokens, device=batch.global_feature.device))
    if support is None:
        return [{}] * len(captions)
    return [dict(zip(tokens, row, strict=True)) for row in (-support.T).relu().tolist()]


def _ranked(
    captions: list[Hypothesis], penalties: dict[int, float], settings: Decoding
) -> list[Hypothesis]:
    def scored(caption: Hypothesis) -> Hypothesis:
        length = len(caption.tokens) + caption.finished
        penalty = settings.support * sum(penalties.get(token, 0) for token in caption.tokens)
        penalty += settings.repetition and settings.repetition * repeats(caption.words)
        score = (caption.log_probability - penalty) / length**settings.length_penalty
        return replace(caption, score=score)

    ranked = sorted(map(scored, captions), key=lambda c: (c.finished, c.score), reverse=True)
    return ranked[: settings.beam]


@torch.inference_mode()
@one_batch()
def attention_of(
    model: Model, batch: Batch, attend: Sequence[Sequence[str]], captions: list[list[int]]
) -> list[dict[str, np.ndarray]]:
    """For each photo and view, [words, regions] weights: a pointer's, or else the attention.

    `captions` are tokens. A word of several tokens has the mean of their weights.
    """
    if not model.ATTENDS:
        return [{} for _ in captions]
    longest, tokenizer = max(1, *map(len, captions)), model.tokenizer
    rows = [[*caption, *[tokenizer.padding] * (longest - len(caption))] for caption in captions]
    tokens = torch.tensor(rows, device=batch.global_feature.device)
    spans = list(map(tokenizer.spans, captions))
    photos: list[dict[str, np.ndarray]] = [{} for _ in captions]
    heads = model.point(batch, tokens).items() or _attended(model, batch, attend, tokens)
    for views, head in heads:
        for photo, by_token in enumerate(head.cpu().numpy()):
            by_word = np.array([by_token[span].mean(0) for span in spans[photo]], by_token.dtype)
            ends = np.cumsum([batch.views[view].counts[photo] for view in views])
            parts = np.split(by_word.reshape(len(by_word), by_token.shape[1]), ends, 1)
            photos[photo].update(zip(views, parts[:-1], strict=True))  # The last part is padding.
    return photos


def _attended(
    model: Model, batch: Batch, attend: Sequence[Sequence[str]], tokens: Tensor
) -> list[tuple[Sequence[str], Tensor]]:
    state, steps = model.start(batch), []
    for token in functional.pad(tokens[:, :-1], (1, 0), value=model.tokenizer.start).T:
        _, state = model.step(state, token)
        steps.append(state.attention)
    heads = [torch.stack(head, 1) for head in zip(*steps, strict=True)]
    # A plug-in may read its views without attending to them.
    return list(zip(attend, heads, strict=True)) if heads else []
