"""What every model takes and offers, so that one training loop and one search serve them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from panocap.features.batch import Batch
from panocap.runtime.errors import PanocapError


@dataclass(frozen=True)
class State:
    """A row is one caption being written. A photo's rows share `memory`, which is never copied."""

    photo: Tensor  # [rows]: each row's place in the batch.
    recurrent: tuple[Tensor, ...]  # Each [rows, ...].
    memory: Any
    attention: tuple[Tensor, ...] = ()  # Of the last step. Per head, [rows, most regions].
    chosen: Tensor | None = None  # Of the last step: the log-probability of a sampled location.

    def select(self, rows: Tensor | slice) -> "State":
        """Keep, repeat or reorder rows."""
        recurrent = tuple(tensor[rows] for tensor in self.recurrent)
        return State(self.photo[rows], recurrent, self.memory)

    def repeat(self, times: int) -> "State":
        rows = torch.arange(len(self.photo) * times, device=self.photo.device)
        return self.select(rows // times)


@dataclass(frozen=True)
class Lesson:
    """The captions of a training step, a row each."""

    batch: Batch
    photo: Tensor  # [rows]: each row's place in the batch.
    words: Tensor  # [rows, length], padded with END.
    right: Tensor  # [n, 3]: a row, a word's place, and a slot of the first head that fits its box.


@dataclass(frozen=True)
class Trace:
    """A model's reading of captions, step by step. Rows are longest first, and only drop off."""

    losses: Sequence[Tensor]  # Each [rows]: the cross-entropy of the step's words.
    states: Sequence[State]
    lesson: Lesson | None = None

    def per_caption(self, steps: Sequence[Tensor]) -> Tensor:
        """Sum a [rows, ...] tensor of each step."""
        return nn.utils.rnn.pad_sequence(list(steps)).sum(1)


def stored_name(name: str) -> str:
    """Files keep the names that two layers were released under."""
    return name.replace("embed_global.", "embed_overall.").replace(
        "global_gates.", "overall_gates."
    )


class Model(nn.Module):
    """`start` once, then `step` and `logits` per word."""

    # These have a row per word.
    PER_WORD: tuple[str, ...] = ("embed_word.weight", "output.weight", "output.bias")
    LOSS_PER = "token"  # What `loss` is a mean over: "token" or "caption".
    embed_word: nn.Embedding
    dropout: nn.Dropout
    output: nn.Linear
    location = "likeliest"  # Where hard attention looks when it is not training.

    def stored_weights(self) -> dict[str, Tensor]:
        return {stored_name(name): tensor for name, tensor in self.state_dict().items()}

    def load_stored(self, tensors: Mapping[str, Tensor]) -> None:
        names = {stored_name(name): name for name in self.state_dict()}
        self.load_state_dict({names.get(name, name): tensor for name, tensor in tensors.items()})

    def expect_words(self, counts: Tensor) -> None:
        """Start at these frequencies, or the LSTMs saturate to learn them and stall for epochs."""
        self.output.bias.data.copy_(((counts + 1) / (counts + 1).sum()).log())

    def standardise_on(self, batch: Batch) -> None:
        """Centre and scale all later features by the statistics of these."""
        raise PanocapError(
            f"{type(self).__name__} has no standardise_on. Write one, or set "
            "decoder.standardise to false."
        )

    def start(self, batch: Batch) -> State:
        """One row per photo, before the first word."""
        raise NotImplementedError

    def step(self, state: State, word: Tensor) -> tuple[Tensor, State]:
        """Read the previous [rows] words. Returns the [rows, d] input of `logits`."""
        raise NotImplementedError

    def read(self, state: State, words: Sequence[Tensor]) -> Tensor | None:
        """The outputs of a `step` on each of `words`, joined, if the model can get them at once.

        Rows are longest first, and only drop off. The `Trace` of such a reading has no states.
        """
        return None

    def logits(self, output: Tensor) -> Tensor:
        """[rows, words], in float32 (Eq. 2)."""
        return self.output(self.dropout(output)).float()

    def point(self, batch: Batch, words: Tensor) -> dict[tuple[str, ...], Tensor]:
        """If a model has a better answer than its attention: [photos, length, slots] by views.

        `words` is a caption for each photo, padded with END.
        """
        return {}

    def support(self, batch: Batch, words: Tensor) -> Tensor | None:
        """[words, photos], if the model can say: under 0 where regions speak against a word."""
        return None

    def loss(self, trace: Trace) -> Tensor:
        """What cross-entropy training lowers: unless a model says more, the mean per token."""
        return torch.cat(list(trace.losses)).mean()
