"""Writing captions one word at a time: greedily, or by sampling."""

import torch
from torch import Tensor

from panocap.data.vocabulary import END, UNKNOWN
from panocap.models.base import Model, State


def next_word(
    model: Model, output: Tensor, suppress_unknown: bool = True, temperature: float = 1
) -> Tensor:
    """[rows, words] log-probabilities."""
    logits = model.logits(output)
    if temperature != 1:
        logits = logits / temperature
    if suppress_unknown:
        logits[:, UNKNOWN] = -torch.inf
    return logits.log_softmax(1)


def sample_from(log_probabilities: Tensor) -> Tensor:
    """One word per row. This takes one random number a row; `multinomial` takes one a word."""
    cumulative = log_probabilities.detach().exp().cumsum(1)
    # In (0, total], so that a word of probability zero is never reached.
    point = (1 - torch.rand_like(cumulative[:, :1])) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, point)[:, 0].clamp(max=cumulative.shape[1] - 1)


def rollout(
    model: Model, state: State, max_words: int, sample: bool, temperature: float = 1
) -> tuple[Tensor, Tensor]:
    """[rows, max_words] words padded with END, and each row's log-probability, END included."""
    rows = torch.arange(len(state.photo), device=state.photo.device)
    words = rows.new_full((len(rows), max_words), END)
    total = torch.zeros(len(rows), device=rows.device)
    word, writing = torch.full_like(rows, END), torch.ones_like(rows, dtype=torch.bool)
    for position in range(max_words):
        output, state = model.step(state, word)
        log_probabilities = next_word(model, output, temperature=temperature)
        word = sample_from(log_probabilities) if sample else log_probabilities.max(1).indices
        word = torch.where(writing, word, END)
        words[rows, position] = word
        total = total.index_add(0, rows, log_probabilities.gather(1, word[:, None])[:, 0] * writing)
        writing = word != END
        # Dropping finished rows saves a CPU a third of its work, but would make a GPU wait.
        if word.is_cpu and not writing.all():
            if not writing.any():
                break
            state, rows, word = state.select(writing), rows[writing], word[writing]
            writing = writing[writing]
    return words, total
