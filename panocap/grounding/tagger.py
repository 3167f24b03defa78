"""Finding the phrases that claim something is in the photo: a small tagger over a frozen BERT."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from panocap.grounding.claims import Span, bare, sentences
from panocap.grounding.evidence import load_tokenizer
from panocap.io.weights import locate
from panocap.networks.hardware import Hardware
from panocap.networks.pretrained import from_transformers, frozen

OUTSIDE, BEGINS, INSIDE = range(3)
_TOKEN = re.compile(r"\w+(?:-\w+)*|['\u2019]s\b|[^\w\s]")
_MOST_TOKENS, _BATCH, _WIDTH = 100, 64, 128


class Reader:
    """BERT's vectors of a sentence's tokens, which are its words and its punctuation marks."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        self.model = frozen(from_transformers("AutoModel", locate(name, text=True)), hardware)
        self.tokenizer, self.hardware = load_tokenizer(name), hardware
        self.width = 2 * self.model.config.hidden_size

    @torch.no_grad()
    def __call__(self, rows: Sequence[list[str]]) -> tuple[Tensor, Tensor]:
        """[rows, tokens, width], and the [rows, tokens] mask of those that are no padding."""
        batch = self.tokenizer(
            list(rows), is_split_into_words=True, padding=True, truncation=True, return_tensors="pt"
        ).to(self.hardware.device)
        with self.hardware.autocast():
            layers = self.model(**batch, output_hidden_states=True).hidden_states
        # Middle layers know more of grammar, and the last more of meaning.
        pieces = torch.cat([layers[len(layers) // 3], layers[-1]], 2).float()
        owners = [[-1 if w is None else w for w in batch.word_ids(n)] for n in range(len(rows))]
        places = torch.arange(max(map(len, rows)))
        shares = (torch.tensor(owners)[:, None] == places[:, None]).to(pieces)
        is_token = places < torch.tensor(list(map(len, rows)))[:, None]
        return shares @ pieces / shares.sum(2, keepdim=True).clamp(min=1), is_token.to(
            shares.device
        )


class Tagger(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(features), nn.Dropout(0.2))
        self.project.append(nn.Linear(features, _WIDTH))
        self.blocks = nn.ModuleList(
            nn.Conv1d(_WIDTH, _WIDTH, 3, padding=step, dilation=step) for step in (1, 2, 4, 1)
        )
        self.tag = nn.Linear(_WIDTH, 3)

    def forward(self, vectors: Tensor, is_token: Tensor) -> Tensor:
        """[rows, tokens, 3] logits."""
        hidden = self.project(vectors).mT
        for block in self.blocks:
            hidden = hidden + block(hidden * is_token[:, None]).relu()
        return self.tag(hidden.mT)


def tokens_of(text: str) -> list[re.Match[str]]:
    return list(_TOKEN.finditer(text))


@torch.no_grad()
def find_phrases(reader: Reader, tagger: Tagger, texts: Sequence[str]) -> list[list[Span]]:
    rows = [
        (n, tokens[first : first + _MOST_TOKENS])
        for n, text in enumerate(texts)
        for tokens in (list(_TOKEN.finditer(text, *span)) for span in sentences(text))
        for first in range(0, len(tokens), _MOST_TOKENS)
    ]
    phrases: list[list[Span]] = [[] for _ in texts]
    for first in range(0, len(rows), _BATCH):
        batch = rows[first : first + _BATCH]
        chances = tagger(*reader([[token[0] for token in row] for _, row in batch])).softmax(2)
        for (n, row), of_row in zip(batch, chances.tolist(), strict=True):
            is_open = False
            for token, chance in zip(row, of_row, strict=False):
                is_part = chance[OUTSIDE] < 0.5 and token[0][0].isalnum()
                if is_part and is_open and chance[INSIDE] > chance[BEGINS]:
                    phrases[n][-1] = phrases[n][-1][0], token.end()
                elif is_part:
                    phrases[n].append(token.span())
                is_open = is_part
    # Only determiners and numbers, as in "all" or "96", name nothing.
    return [
        [(start, end) for start, end in spans if bare(f"{text[start:end]} x") != "x"]
        for text, spans in zip(texts, phrases, strict=True)
    ]
