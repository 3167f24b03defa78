"""Self-critical sequence training (Rennie et al., 2017): REINFORCE on CIDEr, with a baseline."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from panocap.config.schema import SelfCritical as Settings
from panocap.data.vocabulary import END, Vocabulary
from panocap.models.base import Model
from panocap.models.file import ModelFile, views_of
from panocap.models.rollout import rollout
from panocap.networks.hardware import Hardware
from panocap.networks.linear import one_batch
from panocap.training.cider import Cider
from panocap.training.corpus import Corpus, Step, by_photo
from panocap.training.loop import Files, Trainer
from panocap.training.parallel import weighted


class SelfCritical:
    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, settings: Settings) -> None:
        self.corpus, self.settings = corpus, settings
        self.reward = Reward(corpus.references(corpus.train, vocabulary))

    def plan(self, random: np.random.Generator) -> list[Step]:
        return by_photo(self.corpus, self.settings.batch_images, 0, random)

    @one_batch()
    def __call__(self, model: Model, step: Step, epoch: int) -> dict[str, Tensor]:
        samples, max_words, photos = self.settings.samples, self.settings.max_words, step.photos
        batch = self.corpus.bank.batch(photos)
        state = model.train(self.settings.dropout).start(batch).repeat(samples)
        words, log_probability = rollout(model, state, max_words, True, self.settings.temperature)
        candidates = words.view(len(photos), samples, -1)
        if self.settings.baseline == "greedy":
            with torch.no_grad():
                greedy, _ = rollout(model.eval(), model.start(batch), max_words, False)
            candidates = torch.cat([candidates, greedy[:, None]], 1)
        owners = np.searchsorted(self.corpus.train, photos).repeat(candidates.shape[1])
        scores = self.reward(candidates.flatten(0, 1).cpu().numpy(), owners)
        rewards = torch.from_numpy(scores).to(log_probability).view(len(photos), -1)
        reward = rewards[:, :samples]
        if self.settings.baseline == "greedy":
            baseline = rewards[:, samples:]
        else:
            baseline = (reward.sum(1, keepdim=True) - reward) / (samples - 1)
        tokens = ((words != END).sum(1) + 1).clamp(max=max_words).sum()
        loss = -((reward - baseline).flatten() * log_probability).sum() / tokens
        return {"loss": weighted(loss, tokens), "reward": weighted(reward.mean(), len(photos))}


class Reward:
    def __init__(self, references: Sequence[Sequence[list[int]]]) -> None:
        self.cider = Cider([[[*caption, END] for caption in photo] for photo in references])

    def __call__(self, words: np.ndarray, photos: np.ndarray) -> np.ndarray:
        """`words` is [captions, max_words], padded with END. A row without END earns none."""
        lengths = (words != END).sum(1) + 1
        captions = [row[:length] for row, length in zip(words.tolist(), lengths, strict=True)]
        return self.cider.score(captions, photos)


def train(
    decoder: str,
    schedule: Settings,
    seed: int,
    start: Path,
    captions: Path,
    stores: list[Path],
    files: Files,
    model: Path,
    hardware: Hardware,
) -> None:
    """What each device's process does."""
    file = ModelFile.read(start, trusted=decoder)
    corpus = Corpus(captions, stores, views_of(file.architecture), hardware.device)
    corpus.bank.check_recipe(file.recipe, file.networks, start)
    objective = SelfCritical(corpus, file.vocabulary, schedule)
    Trainer(file, objective, corpus, schedule, seed, hardware, files).train("scst", model)
