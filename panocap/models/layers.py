"""The layers that the models share: how a backbone's vectors enter, and the LSTM."""

import torch
from torch import Tensor, nn

from panocap.linear import Linear


class Standardiser(nn.Module):
    """Centres and scales each channel. Until it is fitted, it changes nothing."""

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def fit(self, vectors: Tensor) -> None:
        if len(vectors) > 1:
            variance, self.mean = torch.var_mean(vectors.to(self.mean.device), 0)
            # The floor keeps a channel that is nearly always zero from becoming loud noise.
            self.scale = (variance + 0.1 * variance.mean() + 1e-12).rsqrt()

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) * self.scale


class FeatureEmbedding(Standardiser):
    """A linear layer with ReLU and dropout, over standardised vectors."""

    def __init__(self, features: int, embedding: int, dropout: float) -> None:
        super().__init__(features)
        self.linear = Linear(features, embedding)
        self.dropout = nn.Dropout(dropout)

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
