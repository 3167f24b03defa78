"""What every model takes and offers, so that one training loop and one search serve them all."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Vectors:
    """The region vectors of a batch, photo after photo, without padding."""

    flat: Tensor  # [counts.sum(), D]
    counts: np.ndarray  # [photos]. On the host, so that shapes never wait for the device.


@dataclass(frozen=True)
class Batch:
    overall: Tensor  # [photos, D]: the mean of each photo's feature map.
    views: dict[str, Vectors]  # "boxes", "things", "stuff"

    def __len__(self) -> int:
        return len(self.overall)


@dataclass(frozen=True)
class State:
    """A row is one caption being written. A photo's rows share `memory`, which is never copied."""

    photo: Tensor  # [rows]: each row's place in the batch.
    recurrent: tuple[Tensor, ...]  # Each [rows, ...].
    memory: Any
    attention: tuple[Tensor, ...] = ()  # Of the last step. Per head, [rows, most regions].

    def select(self, rows: Tensor | slice) -> "State":
        """Keep, repeat or reorder rows."""
        recurrent = tuple(tensor[rows] for tensor in self.recurrent)
        return replace(self, photo=self.photo[rows], recurrent=recurrent, attention=())

    def repeat(self, times: int) -> "State":
        rows = torch.arange(len(self.photo) * times, device=self.photo.device)
        return self.select(rows // times)


class Model(nn.Module):
    """`start` once, then `step` per word. `logits` is apart, so as to run once for all steps."""

    PER_WORD: tuple[str, ...]  # The weights that have a row for each word.

    def expect_words(self, counts: Tensor) -> None:
        """Start at these frequencies, or the LSTMs saturate to learn them and stall for epochs."""
        raise NotImplementedError

    def standardise_on(self, batch: Batch) -> None:
        """Centre and scale all later features by the statistics of these."""
        raise NotImplementedError

    def start(self, batch: Batch) -> State:
        """One row per photo, before the first word."""
        raise NotImplementedError

    def step(self, state: State, word: Tensor) -> tuple[Tensor, State]:
        """Read the previous [rows] words. Returns the [rows, d] input of `logits`."""
        raise NotImplementedError

    def logits(self, output: Tensor) -> Tensor:
        """[rows, words], in float32."""
        raise NotImplementedError
