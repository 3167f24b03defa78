"""Additive attention over a photo's regions (Eq. 8-10; Eq. 13-18 are the same, once per head)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from panocap.models.base import Vectors


@dataclass(frozen=True)
class Memory:
    """What a head attends to. Padding slots point at a row of zeros that ends `values`."""

    values: Tensor  # [regions + 1, d]: v_i
    keys: Tensor  # [photos, slots, A]: W_av v_i
    index: Tensor  # [photos, slots]: each slot's row in `values`.
    padding: Tensor  # [photos, slots]


class Attention(nn.Module):
    def __init__(self, values: int, query: int, hidden: int) -> None:
        super().__init__()
        self.key = nn.Linear(values, hidden)  # W_av
        self.query = nn.Linear(query, hidden, bias=False)  # W_ah
        self.score = nn.Linear(hidden, 1, bias=False)  # W_a

    def remember(self, views: Sequence[Vectors]) -> Memory:
        """The work that is the same for every word. A photo's slots hold its views in order."""
        values = torch.cat([view.flat for view in views])
        values = torch.cat([values, values.new_zeros(1, values.shape[1])])
        owner = np.concatenate([np.repeat(np.arange(len(v.counts)), v.counts) for v in views])
        counts = np.sum([view.counts for view in views], 0)
        slots = np.full((len(counts), max(1, counts.max())), len(owner))
        slots[np.arange(slots.shape[1]) < counts[:, None]] = np.argsort(owner, kind="stable")
        index = torch.from_numpy(slots).to(values.device, non_blocking=True)
        keys = self.key(values).index_select(0, index.flatten()).unflatten(0, index.shape)
        return Memory(values, keys, index, index == len(owner))

    def forward(self, memory: Memory, photo: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        """The [rows, d] context and the [rows, slots] weights."""
        keys = memory.keys.index_select(0, photo)
        scores = self.score(torch.tanh(keys + self.query(query)[:, None]))[..., 0].float()  # Eq. 8
        # Not -inf: a photo without regions then attends to padding, and its context is zero.
        weights = scores.masked_fill(memory.padding[photo], -1e30).softmax(1)  # Eq. 9
        # Eq. 10. Spread over all of the batch's regions, it is one product and copies no values.
        spread = weights.new_zeros(len(photo), len(memory.values))
        return spread.scatter_add(1, memory.index[photo], weights) @ memory.values, weights
