"""The training loop, for every model and both objectives."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from panocap.config import Schedule
from panocap.hardware import Hardware
from panocap.models.base import Model
from panocap.models.file import ModelFile
from panocap.progress import Progress, log
from panocap.training.corpus import Corpus
from panocap.training.history import write_history
from panocap.training.resume import Run
from panocap.training.validation import Validation

# Takes the model, a batch's photos, the epoch from 0 and a generator. Returns at least "loss".
Objective = Callable[[Model, np.ndarray, int, np.random.Generator], dict[str, Tensor]]


@dataclass(frozen=True)
class Files:
    state: Path
    history: Path
    curves: Path
    save_seconds: float


@dataclass
class Trainer:
    file: ModelFile
    objective: Objective
    corpus: Corpus
    schedule: Schedule
    seed: int
    hardware: Hardware
    files: Files

    def __post_init__(self) -> None:
        self.model, self.photos = self.file.model.to(self.hardware.device), self.corpus.train
        self.validate = Validation(self.corpus, self.file.vocabulary, self.schedule.max_words)

    def train(self, stage: str) -> None:
        """Train, or go on training, and leave the best epoch's weights in the model file."""
        run = Run(self.model, self._optimiser())
        per_epoch = math.ceil(len(self.photos) / self.schedule.batch_images)
        steps = per_epoch * self.schedule.epochs
        if self.files.state.exists():
            run.load(self.files.state)
            log.info(f"resuming after {run.step:,} of {steps:,} steps")
        elif start := self.file.training.get("val_cider"):
            log.info(f"starting from val_cider {start:.3f}")
        log.info(f"training on {len(self.photos):,} photos, in {per_epoch:,} steps an epoch")
        progress, saved = Progress("steps", steps, run.step), time.monotonic()
        while run.step < steps:
            epoch, position = divmod(run.step, per_epoch)
            self._step(run, epoch, position)
            progress.advance()
            if position == per_epoch - 1:
                self._end_epoch(run, epoch + 1, per_epoch, progress.time_left())
            if run.step == steps or time.monotonic() - saved >= self.files.save_seconds:
                run.save(self.files.state)
                saved = time.monotonic()
        write_history(run.history, self.files.history, self.files.curves)
        self.model.load_state_dict(run.best)
        log.info(f"keeping epoch {run.best_epoch}")
        self.file.training.update(
            stage=stage,
            seed=self.seed,
            epoch=run.best_epoch,
            val_cider=run.history[run.best_epoch - 1]["val_cider"],
            precision=self.hardware.precision,
        )

    def _optimiser(self) -> torch.optim.Optimizer:
        adam = torch.optim.AdamW if self.schedule.decoupled_decay else torch.optim.Adam
        return adam(self.model.parameters(), weight_decay=self.schedule.weight_decay, fused=True)

    def _step(self, run: Run, epoch: int, position: int) -> None:
        schedule, size = self.schedule, self.schedule.batch_images
        order = np.random.default_rng([self.seed, 0, epoch]).permutation(self.photos)
        random = np.random.default_rng([self.seed, 1, run.step])
        torch.manual_seed(int(random.integers(2**63)))
        rate = schedule.rate * schedule.rate_decay ** (epoch // schedule.decay_every)
        run.optimiser.param_groups[0]["lr"] = rate
        with self.hardware.autocast():
            measures = self.objective(
                self.model.train(), order[position * size :][:size], epoch, random
            )
        run.optimiser.zero_grad()
        measures["loss"].backward()
        torch.nn.utils.clip_grad_value_(self.model.parameters(), schedule.clip)
        run.optimiser.step()
        run.step += 1
        # Summed on the device and read once an epoch, so that a GPU never waits for the host.
        run.sums = {
            name: value.detach() + run.sums.get(name, 0) for name, value in measures.items()
        }

    def _end_epoch(self, run: Run, epoch: int, per_epoch: int, left: timedelta) -> None:
        run.check_finite(self.files.state)
        measures = {name: run.sums[name].item() / per_epoch for name in sorted(run.sums)}
        run.sums = {}
        with self.hardware.autocast():
            measures |= self.validate(self.model.eval())
        run.history.append(
            {"epoch": epoch, "step": run.step, "time": round(time.time()), **measures}
        )
        if epoch == 1 or measures["val_cider"] > run.history[run.best_epoch - 1]["val_cider"]:
            run.best_epoch = epoch
            run.best = {name: t.to("cpu", copy=True) for name, t in self.model.state_dict().items()}
        write_history(run.history, self.files.history, self.files.curves)
        figures = ", ".join(f"{name} {value:.3f}" for name, value in measures.items())
        log.info(f"epoch {epoch} of {self.schedule.epochs}: {figures}, {left} left")
