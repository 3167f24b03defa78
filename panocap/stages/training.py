"""Training by cross-entropy, and then self-critically.

PyTorch is imported only if there is training to do, so a job that takes over a result is quick.
"""

from pathlib import Path

from panocap.cache.keys import training_key
from panocap.cache.training import TrainingState
from panocap.config import schema
from panocap.config.plugins import is_plugin
from panocap.plan.fingerprint import results_code, stage_root
from panocap.plan.models import model_code


def train_xe(
    architecture: schema.Architecture,
    schedule: schema.CrossEntropy,
    seed: int,
    precision: schema.Precision,
    captions: Path,
    vocabulary: Path,
    stores: list[Path],
    device: str,
    save_seconds: float,
    curves: Path,
    model: Path,
    history: Path,
    start: Path | None = None,
) -> None:
    """Train one method from nothing, or from the model file `start`."""
    plugin = architecture.model if is_plugin(architecture.model) else None
    inputs = captions, stores, start, architecture, vocabulary
    key = training_key(schedule, seed, precision, *inputs, plugin=plugin)
    code = results_code(stage_root("train_xe"), model_code(architecture.model))
    state = TrainingState([model, history], key, schedule.epochs, code, curves)
    if state.restore():
        return
    from panocap.data.vocabulary import Vocabulary
    from panocap.models.file import views_of
    from panocap.networks.hardware import claim
    from panocap.training.corpus import Corpus
    from panocap.training.cross_entropy import CrossEntropy, initial_model
    from panocap.training.loop import Files, Trainer

    state.begin()
    with claim(device, schedule.precision or precision) as hardware:
        corpus = Corpus(captions, stores, views_of(architecture), hardware.device)
        file = initial_model(architecture, Vocabulary.read(vocabulary), corpus, seed, start)
        objective = CrossEntropy(corpus, file.vocabulary, schedule)
        files = Files(state.resume, history, curves, save_seconds)
        Trainer(file, objective, corpus, schedule, seed, hardware, files).train("xe")
        file.write(model)
    state.keep()


def train_scst(
    decoder: str,
    schedule: schema.SelfCritical,
    seed: int,
    precision: schema.Precision,
    start: Path,
    captions: Path,
    stores: list[Path],
    device: str,
    save_seconds: float,
    curves: Path,
    model: Path,
    history: Path,
) -> None:
    """Go on from a method's best cross-entropy weights. `decoder` is the method's `model`."""
    plugin = decoder if is_plugin(decoder) else None
    key = training_key(schedule, seed, precision, captions, stores, start, plugin=plugin)
    code = results_code(stage_root("train_scst"), model_code(decoder))
    state = TrainingState([model, history], key, schedule.epochs, code, curves)
    if state.restore():
        return
    from panocap.models.file import ModelFile, views_of
    from panocap.networks.hardware import claim
    from panocap.training.corpus import Corpus
    from panocap.training.loop import Files, Trainer
    from panocap.training.self_critical import SelfCritical

    state.begin()
    with claim(device, schedule.precision or precision) as hardware:
        file = ModelFile.read(start, trusted=decoder)
        corpus = Corpus(captions, stores, views_of(file.architecture), hardware.device)
        corpus.bank.check_recipe(file.recipe, start)
        objective = SelfCritical(corpus, file.vocabulary, schedule)
        files = Files(state.resume, history, curves, save_seconds)
        Trainer(file, objective, corpus, schedule, seed, hardware, files).train("scst")
        file.write(model)
    state.keep()
