"""The layers that the models share: how a backbone's vectors enter, and the LSTM."""

import torch
from torch import Tensor, nn

from panocap.config import Decoder
from panocap.linear import Linear

# A standardised vector's length, whatever its width. Adam moves each weight at the same rate, so
# thousands of inputs of unit variance would move a unit so fast that the LSTMs saturate.
_LENGTH = 6


class Standardiser(nn.Module):
    """Takes each channel's signed root, and centres and scales it. Unless `on`, it does nothing."""

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int, on: bool) -> None:
        super().__init__()
        self.on = on
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def fit(self, vectors: Tensor) -> None:
        if len(vectors) > 1:
            variance, self.mean = torch.var_mean(_root(vectors.to(self.mean.device)), 0)
            # The floor keeps a channel that is nearly always zero from becoming loud noise.
            floored = variance + 0.1 * variance.mean() + 1e-12
            self.scale = _LENGTH * (len(variance) * floored).rsqrt()

    def forward(self, vectors: Tensor) -> Tensor:
        return (_root(vectors) - self.mean) * self.scale if self.on else vectors


def _root(vectors: Tensor) -> Tensor:
    """A CNN's map is mostly zeros with a few large values, which would drown the rest."""
    return vectors.abs().sqrt().copysign(vectors)


class FeatureEmbedding(Standardiser):
    """A linear layer with ReLU and dropout, over standardised vectors."""

    def __init__(self, features: int, sizes: Decoder) -> None:
        super().__init__(features, sizes.standardise)
        self.linear = Linear(features, sizes.embedding)
        self.dropout = nn.Dropout(sizes.dropout)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.dropout(self.linear(super().forward(vectors)).relu())


def gates(inputs: int, hidden: int, bias: bool = True) -> Linear:
    """An LSTM's four gates, which start as `nn.LSTMCell`'s do."""
    layer = Linear(inputs, 4 * hidden, bias)
    nn.init.uniform_(layer.weight, -(hidden**-0.5), hidden**-0.5)
    return layer


def lstm(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The next hidden state and cell."""
    write, keep, candidate, show = gates.chunk(4, 1)
    cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
    return show.sigmoid() * cell.tanh(), cell
