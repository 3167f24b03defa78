"""Training by cross-entropy, and then self-critically. `panocap.training.job` has the arguments.

PyTorch is imported only if there is training to do, so a job that reuses a result is quick.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from panocap.cache.checkpoints import training_state
from panocap.cache.fingerprint import results_code
from panocap.training.job import CrossEntropyJob, SelfCriticalJob, TrainingJob


def train_xe(**arguments: Any) -> int:
    """Train one method from nothing, or from the model file `start`."""
    job = CrossEntropyJob(**arguments)
    return _reuse_or_train(job, _cross_entropy, variant="fine-tuning" if job.start else "")


def train_scst(**arguments: Any) -> int:
    """Go on from a method's best cross-entropy weights."""
    return _reuse_or_train(SelfCriticalJob(**arguments), _self_critical)


def _cross_entropy(*arguments: Any) -> None:
    from panocap.training.cross_entropy import train

    train(*arguments)


def _self_critical(*arguments: Any) -> None:
    from panocap.training.self_critical import train

    train(*arguments)


def _reuse_or_train(job: TrainingJob, train: Callable[..., None], variant: str = "") -> int:
    """Returns the number of epochs that this job trained."""
    job = job.with_max_words()
    state = training_state(job, results_code(job.STAGE, job.decoder, variant=variant))
    if state.restore():
        return 0
    from panocap.training.launch import on_devices

    state.begin()
    precision = job.schedule.precision or job.precision
    on_devices(partial(train, job, state.resume), job.device, precision, job.devices)
    state.keep()
    return state.epochs_trained()
