"""The layer through which a backbone's vectors enter a model."""

import torch
from torch import Tensor, nn


class FeatureEmbedding(nn.Module):
    """A linear layer with ReLU and dropout. Once fitted, it standardises its input first."""

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int, embedding: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))
        self.linear = nn.Linear(features, embedding)
        self.dropout = nn.Dropout(dropout)

    def fit(self, vectors: Tensor) -> None:
        if len(vectors) > 1:
            variance, self.mean = torch.var_mean(vectors.to(self.mean.device), 0)
            # The floor keeps a channel that is nearly always zero from becoming loud noise.
            self.scale = (variance + 0.1 * variance.mean() + 1e-12).rsqrt()

    def forward(self, vectors: Tensor) -> Tensor:
        return self.dropout(self.linear((vectors - self.mean) * self.scale).relu())
