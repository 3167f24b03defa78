"""The cross-entropy objective (Eq. 3), with scheduled sampling."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from panocap.config.schema import Architecture
from panocap.config.schema import CrossEntropy as Settings
from panocap.data.vocabulary import END, Vocabulary
from panocap.features.batch import Batch
from panocap.models.base import Model, Trace
from panocap.models.file import ModelFile, transfer
from panocap.models.rollout import sample_from
from panocap.networks.linear import one_batch
from panocap.training.corpus import Corpus, Step, by_length, by_photo

_PHOTOS_TO_STANDARDISE_ON = 2000


class CrossEntropy:
    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, settings: Settings) -> None:
        self.corpus, self.vocabulary, self.settings = corpus, vocabulary, settings

    def plan(self, random: np.random.Generator) -> list[Step]:
        settings = self.settings
        group = by_length if settings.bucket_by_length else by_photo
        return group(self.corpus, settings.batch_images, settings.captions_per_image, random)

    def __call__(self, model: Model, step: Step, epoch: int) -> dict[str, Tensor]:
        settings = self.settings
        captions = [
            # A caption that is cut gets no END, which would teach stopping in mid-phrase.
            [[*self.vocabulary.encode(tokens), END][: settings.max_words] for tokens in chosen]
            for chosen in step.captions
        ]
        sampling = min(
            epoch // settings.sampling_every * settings.sampling_step, settings.sampling_max
        )
        batch = self.corpus.bank.batch(step.photos)
        return {"loss": caption_loss(model, batch, captions, sampling, settings.label_smoothing)}


@one_batch()
def caption_loss(
    model: Model,
    batch: Batch,
    captions: list[list[list[int]]],
    sampling: float = 0,
    smoothing: float = 0,
) -> Tensor:
    """The model's loss on each photo's captions.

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
        return values.to(batch.global_feature.device, non_blocking=True)

    flat = to_device(torch.tensor([word for step in targets for word in step]))
    state = model.start(batch).select(to_device(torch.tensor([photo for photo, _ in rows])))
    word = torch.full_like(state.photo, END)
    sizes = [len(step) for step in targets]

    def cross_entropy(scores: Tensor, target: Tensor) -> Tensor:
        loss = functional.nll_loss(scores, target, reduction="none")
        return loss.lerp(-scores.mean(1), smoothing) if smoothing else loss

    previous = [own[:size] for own, size in zip([word, *flat.split(sizes)], sizes, strict=False)]
    if not sampling and (outputs := model.read(state, previous)) is not None:
        whole = cross_entropy(model.logits(outputs).log_softmax(1), flat)
        return model.loss(Trace(whole.split(sizes), []))
    losses, states, scores = [], [], None
    for target in flat.split(sizes):
        state, word = state.select(slice(len(target))), word[: len(target)]
        if sampling and scores is not None:
            chosen = to_device(torch.nonzero(torch.rand(len(word)) < sampling)[:, 0])
            word = word.index_copy(0, chosen, sample_from(scores.detach()[chosen]))
        output, state = model.step(state, word)
        # Step by step, the [rows, words] tables stay in a CPU's cache. All at once, they would not.
        scores = model.logits(output).log_softmax(1)
        losses.append(cross_entropy(scores, target))
        states.append(state)
        word = target
    return model.loss(Trace(losses, states))


def initial_model(
    architecture: Architecture,
    vocabulary: Vocabulary,
    corpus: Corpus,
    seed: int,
    start: Path | None,
) -> ModelFile:
    """Untrained, or with the weights and also the words of the model file `start`."""
    bank = corpus.bank
    torch.manual_seed(seed)
    if start:
        old = ModelFile.read(start, trusted=architecture.model)
        vocabulary = Vocabulary(list(dict.fromkeys(vocabulary.words + old.vocabulary.words)))
        file = ModelFile.new(architecture, vocabulary, bank.width, bank.recipe)
        transfer(old, file, start)
        return file
    file = ModelFile.new(architecture, vocabulary, bank.width, bank.recipe)
    file.model.expect_words(corpus.word_counts(vocabulary))
    if architecture.decoder.standardise:
        stride = len(corpus.train) // _PHOTOS_TO_STANDARDISE_ON + 1
        file.model.standardise_on(bank.batch(corpus.train[::stride]))
    return file
