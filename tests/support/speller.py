"""A decoder with a tokenizer of characters, four distinct special ids and a frozen base.

It uses `panocap.extend` alone.
"""

from dataclasses import replace
from string import ascii_lowercase

import torch
from torch import nn

from panocap import extend

CHARACTERS = " " + ascii_lowercase  # Id 0 is an ordinary token.


class Characters(extend.Tokenizer):
    start, end, padding, unknown = range(len(CHARACTERS), len(CHARACTERS) + 4)
    tokens_per_word = 5

    def __len__(self):
        return len(CHARACTERS) + 4

    def encode(self, caption):
        return [CHARACTERS.index(c) if c in CHARACTERS else self.unknown for c in caption]

    def decode(self, ids):
        return "".join("?" if id == self.unknown else CHARACTERS[id] for id in ids).split()


class Speller(extend.Model):
    STORES_FROZEN = False

    @classmethod
    def make_tokenizer(cls, vocabulary):
        return Characters()

    def __init__(self, architecture, features, tokens):
        super().__init__()
        sizes, [self.views] = architecture.decoder, architecture.attend
        pretrained = torch.randn(tokens, 300, generator=torch.Generator().manual_seed(0))
        self.base = nn.Embedding.from_pretrained(pretrained / 300**0.5)
        self.adapter = nn.Linear(300, sizes.embedding)
        self.embed_photo = nn.Linear(features, sizes.embedding)
        self.attention = extend.Attention(features, sizes.hidden, sizes.attention)
        self.cell = nn.GRUCell(sizes.embedding + features, sizes.hidden)
        self.dropout = nn.Dropout(sizes.dropout)
        self.output = nn.Linear(sizes.hidden, tokens)

    def parameter_groups(self):
        others = [p for name, p in self.named_parameters() if not name.startswith("adapter.")]
        adapter = extend.ParameterGroup(list(self.adapter.parameters()), rate_factor=2)
        return [adapter, extend.ParameterGroup(others)]

    def start(self, batch):
        memory = self.attention.remember([batch.views[view] for view in self.views])
        photo = self.embed_photo(batch.global_feature).tanh()
        hidden = photo.new_zeros(len(batch), self.cell.hidden_size)
        return extend.State(torch.arange(len(batch)), (hidden, photo), memory)

    def step(self, state, token):
        hidden, photo = state.recurrent
        weights = self.attention(state.memory, state.photo, hidden)
        context = state.memory.read(state.photo, weights)
        hidden = self.cell(torch.cat([self.adapter(self.base(token)) + photo, context], 1), hidden)
        return hidden, replace(state, recurrent=(hidden, photo), attention=(weights,))
