"""Which region a word belongs to. Unlike a decoder's attention, the pointer sees the word."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log

import torch
from torch import Tensor, nn
from torch.nn import functional

from panocap.config.schema import Decoder
from panocap.data.vocabulary import END, UNKNOWN
from panocap.features import attributes
from panocap.features.batch import Vectors
from panocap.models.layers import FeatureEmbedding, padded
from panocap.networks.linear import Linear

# Captions alone favour the most telling detail, such as a face for "man". So a region's prior grows
# with its area, and is lower for parts and stuff. Chosen on Flickr8k's validation photos.
_AREA, _PART, _STUFF = 0.5, -2.5, -1.5
_WINDOW = 5  # Words, with the one that points in the middle.
_NONE = -1e4


@dataclass(frozen=True)
class Targets:
    """What may be pointed at."""

    keys: Tensor  # [photos, slots, 2d]: for a word by itself, and for a word among its neighbours.
    prior: Tensor  # [photos, slots]: logits.
    padding: Tensor  # [photos, slots]


class Pointer(nn.Module):
    def __init__(self, features: int, words: int, sizes: Decoder, width: int) -> None:
        super().__init__()
        self.embed_word = nn.Embedding(words, width)
        nn.init.normal_(self.embed_word.weight, std=0.1)
        self.embed_regions = FeatureEmbedding(features, sizes)
        self.key = Linear(sizes.embedding, 2 * width)
        self.neighbours = Linear(_WINDOW * width, width)
        # Only boxes teach it, so it starts at zero and says nothing without them.
        self.query = Linear(width, width, bias=False)
        nn.init.zeros_(self.query.weight)
        self.dropout = nn.Dropout(sizes.dropout)

    def targets(self, views: Sequence[Vectors]) -> Targets:
        def encode(vectors: Tensor) -> Tensor:
            area, part, stuff = (attributes.field(vectors, n) for n in ("area", "part", "stuff"))
            prior = _AREA * area.clamp(min=1e-3).log() + _PART * part + _STUFF * stuff
            return torch.cat([self.key(self.embed_regions(vectors)).float(), prior[:, None]], 1)

        slots, padding = padded([replace(view, flat=encode(view.flat)) for view in views])
        return Targets(slots[..., :-1], slots[..., -1].masked_fill(padding, _NONE), padding)

    def forward(self, targets: Targets, photo: Tensor, words: Tensor) -> Tensor:
        """[rows, length, slots] log-probabilities, for [rows, length] words padded with END."""
        alone = self.embed_word(words) * (words != END)[..., None]
        around = functional.pad(self.dropout(alone), (0, 0, _WINDOW // 2, _WINDOW // 2))
        context = self.neighbours(around.unfold(1, _WINDOW, 1).flatten(2)).relu()
        query = self.query(self.dropout(context)) / alone.shape[2] ** 0.5
        scores = torch.cat([alone, query], 2) @ targets.keys[photo].mT
        return (scores.float() + targets.prior[photo, None]).log_softmax(2)

    def support(self, targets: Targets, words: Tensor) -> Tensor:
        """[words, photos]: the log of how much likelier a photo's regions make each word."""
        keys = targets.keys.chunk(2, 2)[0]
        scores = torch.einsum("wd,psd->wps", self.embed_word(words), keys)
        # The mean over regions, without the prior: with it, parts would learn nothing.
        return (scores.float() + (_NONE * targets.padding).log_softmax(1)).logsumexp(2)

    def matching_loss(self, targets: Targets, photo: Tensor, words: Tensor) -> Tensor:
        """From captions alone: each word must tell its photo from the batch's others."""
        distinct, index = words.unique(return_inverse=True)
        support = self.support(targets, distinct)
        total = support.logsumexp(1, keepdim=True)
        # The second term holds the mean support of a word at 1, so that one photo's can be read.
        losses = total - support + 0.1 * (total - log(support.shape[1])).square()
        counted = (words != END) & (words != UNKNOWN)
        return (losses[index, photo[:, None]] * counted).sum() / counted.sum().clamp(min=1)

    def box_loss(self, targets: Targets, photo: Tensor, words: Tensor, right: Tensor) -> Tensor:
        """Any of the slots that are `right` for a word will do."""
        scores = self(targets, photo, words)
        fits = torch.zeros_like(scores, dtype=torch.bool)
        fits[right.unbind(1)] = True
        chance, taught = scores.masked_fill(~fits, _NONE).logsumexp(2), fits.any(2)
        return -(chance * taught).sum() / taught.sum()
