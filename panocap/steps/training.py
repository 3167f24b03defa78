"""Training by cross-entropy, and then self-critically.

PyTorch is imported only if there is training to do, so a job that takes over a result is quick.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from panocap.cache.checkpoints import TrainingState
from panocap.cache.fingerprint import results_code
from panocap.cache.keys import training_key
from panocap.config import schema
from panocap.config.plugins import is_plugin
from panocap.io.formats import Json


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
    matches: Path | None = None,
    devices: int = 1,
    recipes: Sequence[Json] = (),
) -> int:
    """Train one method from nothing, or from the model file `start`."""
    plugin = architecture.model if is_plugin(architecture.model) else None
    inputs = captions, stores, start, architecture, vocabulary
    key = training_key(
        schedule,
        seed,
        precision,
        *inputs,
        plugin=plugin,
        recipes=recipes,
        matches=matches,
    )
    code = results_code("xe", architecture.model, variant="fine-tuning" if start else "")
    state = TrainingState([model, history], key, schedule.epochs, code, curves)
    if state.restore():
        return 0
    from panocap.training.cross_entropy import train
    from panocap.training.launch import on_devices
    from panocap.training.loop import Files

    state.begin()
    files = Files(state.resume, history, curves, save_seconds)
    work = partial(
        train,
        architecture,
        schedule,
        seed,
        vocabulary,
        start,
        matches,
        captions,
        stores,
        files,
        model,
    )
    on_devices(work, device, schedule.precision or precision, devices)
    state.keep()
    return state.epochs_trained()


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
    devices: int = 1,
    recipes: Sequence[Json] = (),
) -> int:
    """Go on from a method's best cross-entropy weights. `decoder` is the method's `model`."""
    plugin = decoder if is_plugin(decoder) else None
    key = training_key(
        schedule,
        seed,
        precision,
        captions,
        stores,
        start,
        plugin=plugin,
        recipes=recipes,
    )
    code = results_code("scst", decoder)
    state = TrainingState([model, history], key, schedule.epochs, code, curves)
    if state.restore():
        return 0
    from panocap.training.launch import on_devices
    from panocap.training.loop import Files
    from panocap.training.self_critical import train

    state.begin()
    files = Files(state.resume, history, curves, save_seconds)
    work = partial(train, decoder, schedule, seed, start, captions, stores, files, model)
    on_devices(work, device, schedule.precision or precision, devices)
    state.keep()
    return state.epochs_trained()
