"""The cross-entropy objective (Eq. 3), with scheduled sampling."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from panocap.config.schema import Architecture
from panocap.config.schema import CrossEntropy as Settings
from panocap.data.vocabulary import END, Vocabulary
from panocap.features.batch import Batch
from panocap.models.base import Lesson, Model, Trace
from panocap.models.file import ModelFile, views_of
from panocap.models.rollout import sample_from
from panocap.networks.hardware import Hardware
from panocap.networks.linear import one_batch
from panocap.training.boxes import Marks, Matches
from panocap.training.corpus import Corpus, Step, by_length, by_photo
from panocap.training.fine_tuning import fitted_to, with_new_words
from panocap.training.loop import Files, Trainer
from panocap.training.parallel import weighted

_PHOTOS_TO_STANDARDISE_ON = 2000


class CrossEntropy:
    def __init__(
        self,
        corpus: Corpus,
        vocabulary: Vocabulary,
        settings: Settings,
        matches: Matches | None = None,
    ) -> None:
        self.corpus, self.vocabulary, self.settings = corpus, vocabulary, settings
        self.matches = matches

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
        marks = None
        if self.matches:
            marks = [
                [self.matches.of(self.corpus.entries[photo].id, caption) for caption in chosen]
                for photo, chosen in zip(step.photos, step.captions, strict=True)
            ]
        loss = caption_loss(model, batch, captions, sampling, settings.label_smoothing, marks)
        lengths = [len(caption) for own in captions for caption in own]
        return {"loss": weighted(loss, sum(lengths) if model.LOSS_PER == "token" else len(lengths))}


@one_batch()
def caption_loss(
    model: Model,
    batch: Batch,
    captions: list[list[list[int]]],
    sampling: float = 0,
    smoothing: float = 0,
    marks: list[list[Marks]] | None = None,
) -> Tensor:
    """The model's loss on each photo's captions.

    With chance `sampling`, a row reads a word that the model drew instead of the true one.
    """
    # Longest first: the rows that are still being written are then always the first ones.
    order = [(photo, index) for photo, own in enumerate(captions) for index in range(len(own))]
    order.sort(key=lambda row: -len(captions[row[0]][row[1]]))
    rows = [(photo, captions[photo][index]) for photo, index in order]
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
    right = [
        (row, place, slot)
        for row, (photo, index) in enumerate(order)
        for place, slot in (marks[photo][index] if marks else [])
        if place < len(rows[row][1])
    ]
    words = pad_sequence(list(flat.split(sizes)), padding_value=END)
    lesson = Lesson(batch, state.photo, words, to_device(torch.tensor(right, dtype=torch.long)))

    def cross_entropy(scores: Tensor, target: Tensor) -> Tensor:
        loss = functional.nll_loss(scores, target, reduction="none")
        return loss.lerp(-scores.mean(1), smoothing) if smoothing else loss

    previous = [own[:size] for own, size in zip([word, *flat.split(sizes)], sizes, strict=False)]
    if not sampling and (outputs := model.read(state, previous)) is not None:
        whole = cross_entropy(model.logits(outputs).log_softmax(1), flat)
        return model.loss(Trace(whole.split(sizes), [], lesson))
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
    return model.loss(Trace(losses, states, lesson))


def untrained_model(
    architecture: Architecture, vocabulary: Vocabulary, corpus: Corpus
) -> ModelFile:
    bank = corpus.bank
    file = ModelFile.new(architecture, vocabulary, bank.width, bank.recipe, bank.networks)
    file.model.expect_words(corpus.word_counts(vocabulary))
    if architecture.decoder.standardise:
        stride = len(corpus.train) // _PHOTOS_TO_STANDARDISE_ON + 1
        file.model.standardise_on(bank.batch(corpus.train[::stride]))
    return file


def train(
    architecture: Architecture,
    schedule: Settings,
    seed: int,
    vocabulary: Path,
    start: Path | None,
    matches: Path | None,
    captions: Path,
    stores: list[Path],
    files: Files,
    model: Path,
    hardware: Hardware,
) -> None:
    """What each device's process does, from nothing or from the model file `start`."""
    corpus = Corpus(captions, stores, views_of(architecture), hardware.device)
    words, old = Vocabulary.read(vocabulary), None
    torch.manual_seed(seed)
    if start:
        old = ModelFile.read(start, trusted=architecture.model)
        file = with_new_words(old, start, architecture, words, corpus)
        schedule = fitted_to(corpus, schedule)
    else:
        file = untrained_model(architecture, words, corpus)
    taught = Matches(matches, architecture.attend[0]) if matches else None
    objective = CrossEntropy(corpus, file.vocabulary, schedule, taught)
    Trainer(file, objective, corpus, schedule, seed, hardware, files, old).train("xe", model)
