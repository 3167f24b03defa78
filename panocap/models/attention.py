"""Additive attention over a photo's regions (Eq. 8-10; Eq. 13-18 are the same, once per head)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from panocap.linear import Linear
from panocap.models.base import Vectors


@dataclass(frozen=True)
class Memory:
    """What a head attends to. Padding slots point at a row of zeros that ends `values`."""

    values: Tensor  # [regions + 1, d]: v_i
    keys: Tensor  # [photos, slots, A]: W_av v_i
    index: Tensor  # [photos, slots]: each slot's row in `values`.
    padding: Tensor  # [photos, slots]

    def read(self, photo: Tensor, weights: Tensor) -> Tensor:
        """Eq. 10: the [rows, d] sums under [rows, slots] weights, with no copy of the values."""
        return functional.embedding_bag(
            self.index[photo], self.values, per_sample_weights=weights, mode="sum"
        )


class Attention(nn.Module):
    def __init__(self, values: int, query: int, hidden: int) -> None:
        super().__init__()
        self.key = Linear(values, hidden)  # W_av
        self.query = Linear(query, hidden, bias=False)  # W_ah
        self.score = nn.Linear(hidden, 1, bias=False)  # W_a

    def remember(self, views: Sequence[Vectors]) -> Memory:
        """The work that is the same for every word. A photo's slots hold its views in order."""
        padding = views[0].flat.new_zeros(1, views[0].flat.shape[1])
        values = torch.cat([*(view.flat for view in views), padding])
        owner = np.concatenate([np.repeat(np.arange(len(v.counts)), v.counts) for v in views])
        counts = np.sum([view.counts for view in views], 0)
        slots = np.full((len(counts), max(1, counts.max())), len(owner))
        slots[np.arange(slots.shape[1]) < counts[:, None]] = np.argsort(owner, kind="stable")
        index = torch.from_numpy(slots).to(values.device, non_blocking=True)
        keys = self.key(values).index_select(0, index.flatten()).unflatten(0, index.shape)
        return Memory(values.float(), keys, index, index == len(owner))

    def forward(self, memory: Memory, photo: Tensor, query: Tensor) -> Tensor:
        """The [rows, slots] weights."""
        hidden = memory.keys.index_select(0, photo).add_(self.query(query)[:, None])
        scores = self.score(hidden.tanh_())[..., 0].float()  # Eq. 8
        # Not -inf: a photo without regions then attends to padding, and its context is zero.
        return scores.masked_fill(memory.padding[photo], -1e30).softmax(1)  # Eq. 9
