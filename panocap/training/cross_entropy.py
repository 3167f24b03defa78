"""The cross-entropy objective (Eq. 3), with scheduled sampling."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from panocap.config import CrossEntropy as Settings
from panocap.data.vocabulary import END, Vocabulary
from panocap.models.base import Batch, Model
from panocap.models.rollout import draw
from panocap.training.corpus import Corpus


class CrossEntropy:
    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, settings: Settings) -> None:
        self.corpus, self.vocabulary, self.settings = corpus, vocabulary, settings

    def __call__(
        self, model: Model, photos: np.ndarray, epoch: int, random: np.random.Generator
    ) -> dict[str, Tensor]:
        settings = self.settings
        captions = [
            # A caption that is cut gets no END, which would teach stopping in mid-phrase.
            [[*self.vocabulary.encode(tokens), END][: settings.max_words] for tokens in chosen]
            for chosen in (self._choose(photo, random) for photo in photos)
        ]
        sampling = min(
            epoch // settings.sampling_every * settings.sampling_step, settings.sampling_max
        )
        batch = self.corpus.bank.batch(photos)
        return {"loss": caption_loss(model, batch, captions, sampling, settings.label_smoothing)}

    def _choose(self, photo: int, random: np.random.Generator) -> list[str]:
        tokens = self.corpus.entries[photo].tokens
        return [
            tokens[i] for i in random.permutation(len(tokens))[: self.settings.captions_per_image]
        ]


def caption_loss(
    model: Model,
    batch: Batch,
    captions: list[list[list[int]]],
    sampling: float = 0,
    smoothing: float = 0,
) -> Tensor:
    """The mean loss per token of each photo's captions.

    With chance `sampling`, a row reads a word that the model drew instead of the true one.
    """
    # Longest first: the rows that are still being written are then always the first ones.
    rows = [(photo, caption) for photo, own in enumerate(captions) for caption in own]
    rows.sort(key=lambda row: -len(row[1]))
    targets = [
        [caption[position] for _, caption in rows if position < len(caption)]
        for position in range(len(rows[0][1]))
    ]

    def to_device(values: Tensor) -> Tensor:
        return values.to(batch.overall.device, non_blocking=True)

    flat = to_device(torch.tensor([word for step in targets for word in step]))
    state = model.start(batch).select(to_device(torch.tensor([photo for photo, _ in rows])))
    word = torch.full_like(state.photo, END)
    outputs: list[Tensor] = []
    for target in flat.split([len(step) for step in targets]):
        state, word = state.select(slice(len(target))), word[: len(target)]
        if sampling and outputs:
            chosen = to_device(torch.nonzero(torch.rand(len(word)) < sampling)[:, 0])
            # Not under no_grad: autocast would keep its copy of the weights, without gradients.
            drawn = draw(model.logits(outputs[-1][chosen]).log_softmax(1))
            word = word.index_copy(0, chosen, drawn)
        output, state = model.step(state, word)
        outputs.append(output)
        word = target
    return functional.cross_entropy(
        model.logits(torch.cat(outputs)), flat, label_smoothing=smoothing
    )
