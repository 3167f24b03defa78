"""A decoder written as docs/extending.md shows, against `panocap.extend` alone."""

from dataclasses import replace

import torch
from torch import nn

from panocap import extend


class Gated(extend.Model):
    class Settings(extend.Settings):
        gate_bias: float = 0

    def __init__(self, architecture, features, words, settings):
        super().__init__()
        sizes, [self.views] = architecture.decoder, architecture.attend
        self.embed_word = nn.Embedding(words, sizes.embedding)
        self.embed_photo = extend.FeatureEmbedding(features, sizes)
        self.first_state = nn.Linear(sizes.embedding, sizes.hidden)
        self.attention = extend.Attention(sizes.embedding, sizes.hidden, sizes.attention)
        self.gate = nn.Linear(sizes.hidden, 1)
        nn.init.constant_(self.gate.bias, settings.gate_bias)
        self.cell = nn.GRUCell(2 * sizes.embedding, sizes.hidden)
        self.dropout = nn.Dropout(sizes.dropout)
        self.output = nn.Linear(sizes.hidden, words)

    def standardise_on(self, batch):
        self.embed_photo.fit(torch.cat([batch.views[view].flat for view in self.views]))

    def start(self, batch):
        views = [batch.views[view] for view in self.views]
        regions = [replace(view, flat=self.embed_photo(view.flat)) for view in views]
        hidden = self.first_state(self.embed_photo(batch.global_feature)).tanh().float()
        photo = torch.arange(len(batch), device=hidden.device)
        return extend.State(photo, (hidden,), self.attention.remember(regions))

    def step(self, state, word):
        [hidden] = state.recurrent
        weights = self.attention(state.memory, state.photo, hidden)
        context = self.gate(hidden).sigmoid() * state.memory.read(state.photo, weights)
        hidden = self.cell(torch.cat([self.embed_word(word), context], 1), hidden)
        return hidden, replace(state, recurrent=(hidden,), attention=(weights,))
