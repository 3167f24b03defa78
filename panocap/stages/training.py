"""Training by cross-entropy, and then self-critically."""

from pathlib import Path

import torch

from panocap.config import schema
from panocap.config.schema import Architecture, Precision
from panocap.data.vocabulary import Vocabulary
from panocap.models.file import ModelFile, transfer, views_of
from panocap.networks.hardware import claim
from panocap.training.corpus import Corpus
from panocap.training.cross_entropy import CrossEntropy
from panocap.training.loop import Files, Trainer
from panocap.training.self_critical import SelfCritical

_PHOTOS_TO_STANDARDISE_ON = 2000


def train_xe(
    architecture: Architecture,
    schedule: schema.CrossEntropy,
    seed: int,
    precision: Precision,
    captions: Path,
    vocabulary: Path,
    stores: list[Path],
    device: str,
    save_seconds: float,
    state: Path,
    curves: Path,
    model: Path,
    history: Path,
) -> None:
    with claim(device, precision) as hardware:
        corpus = Corpus(captions, stores, views_of(architecture), hardware.device)
        torch.manual_seed(seed)
        file = _start(architecture, Vocabulary.read(vocabulary), corpus, schedule.start_from)
        objective = CrossEntropy(corpus, file.vocabulary, schedule)
        files = Files(state / "resume.safetensors", history, curves, save_seconds)
        Trainer(file, objective, corpus, schedule, seed, hardware, files).train("xe")
        file.write(model)


def _start(
    architecture: Architecture, vocabulary: Vocabulary, corpus: Corpus, start_from: str | None
) -> ModelFile:
    bank = corpus.bank
    if start_from:
        old = ModelFile.read(Path(start_from))
        vocabulary = Vocabulary(list(dict.fromkeys(vocabulary.words + old.vocabulary.words)))
        file = ModelFile.new(architecture, vocabulary, bank.width, bank.recipe)
        transfer(old, file, Path(start_from))
        return file
    file = ModelFile.new(architecture, vocabulary, bank.width, bank.recipe)
    file.model.expect_words(corpus.word_counts(vocabulary))
    if architecture.decoder.standardise:
        stride = len(corpus.train) // _PHOTOS_TO_STANDARDISE_ON + 1
        file.model.standardise_on(bank.batch(corpus.train[::stride]))
    return file


def train_scst(
    schedule: schema.SelfCritical,
    seed: int,
    precision: Precision,
    start: Path,
    captions: Path,
    stores: list[Path],
    device: str,
    save_seconds: float,
    state: Path,
    curves: Path,
    model: Path,
    history: Path,
) -> None:
    with claim(device, precision) as hardware:
        file = ModelFile.read(start)
        corpus = Corpus(captions, stores, views_of(file.architecture), hardware.device)
        corpus.bank.check_recipe(file.recipe, start)
        objective = SelfCritical(corpus, file.vocabulary, schedule)
        files = Files(state / "resume.safetensors", history, curves, save_seconds)
        Trainer(file, objective, corpus, schedule, seed, hardware, files).train("scst")
        file.write(model)
