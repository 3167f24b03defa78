"""Go on from a method's best cross-entropy weights, by self-critical training."""

from pathlib import Path

from panocap.config import Precision
from panocap.config import SelfCritical as Settings
from panocap.hardware import claim
from panocap.models.file import ModelFile, views_of
from panocap.training.corpus import Corpus
from panocap.training.loop import Files, Trainer
from panocap.training.self_critical import SelfCritical


def run(
    schedule: Settings,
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
