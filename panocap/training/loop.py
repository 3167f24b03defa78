"""The training loop, for every model and both objectives."""

import math
import time
from dataclasses import dataclass
from datetime import timedelta
from itertools import zip_longest
from pathlib import Path
from typing import Protocol, cast

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from panocap.config.schema import Schedule
from panocap.io.history import write_history
from panocap.models.base import Model
from panocap.models.file import ModelFile
from panocap.networks.hardware import Hardware
from panocap.runtime.progress import Progress, log
from panocap.training.corpus import Corpus, Step
from panocap.training.resume import Run
from panocap.training.validation import Validation


class Objective(Protocol):
    def plan(self, random: np.random.Generator) -> list[Step]:
        """An epoch's steps. Every epoch has as many."""

    def __call__(self, model: Model, step: Step, epoch: int) -> dict[str, Tensor]:
        """The "loss", and any other figures to report. Epochs count from 0."""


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
        self.model = self.file.model.to(self.hardware.device)
        self.validate = Validation(self.corpus, self.file.vocabulary, self.schedule.max_words)

    def train(self, stage: str) -> None:
        """Train, or go on training, and leave the best epoch's weights in the model file."""
        per_epoch = len(self.plan(0))
        run = Run(self.model, self.optimiser(), self._ema(per_epoch))
        steps = per_epoch * self.schedule.epochs
        if self.files.state.exists() and run.load(self.files.state, steps):
            log.info(f"resuming after {run.step:,} of {steps:,} steps")
        elif start := self.file.training.get("val_cider"):
            log.info(f"starting from val_cider {start:.3f}")
        log.info(f"training on {len(self.corpus.train):,} photos, in {per_epoch:,} steps an epoch")
        progress, saved = Progress("steps", steps, run.step), time.monotonic()
        while not self._finished(run):
            epoch, first = divmod(run.step, per_epoch)
            plan = self.plan(epoch)[first:]
            for step, coming in zip_longest(plan, plan[1:]):
                if coming:
                    self.corpus.bank.prefetch(coming.photos)
                self.take_step(run, epoch, step)
                progress.advance()
                if not coming:
                    self._end_epoch(run, epoch + 1, per_epoch, progress.time_left())
                if self._finished(run) or time.monotonic() - saved >= self.files.save_seconds:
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

    def optimiser(self) -> torch.optim.Optimizer:
        adam = torch.optim.AdamW if self.schedule.decoupled_decay else torch.optim.Adam
        return adam(self.model.parameters(), weight_decay=self.schedule.weight_decay, fused=True)

    def _ema(self, per_epoch: int) -> AveragedModel | None:
        """It takes out the noise of a high rate, which a short run cannot afford to lower."""
        if not self.schedule.ema:
            return None
        decay = math.exp(-1 / (self.schedule.ema * per_epoch))
        return AveragedModel(self.model, multi_avg_fn=get_ema_multi_avg_fn(decay))

    def plan(self, epoch: int) -> list[Step]:
        return self.objective.plan(np.random.default_rng([self.seed, 0, epoch]))

    def _finished(self, run: Run) -> bool:
        epochs, patience = len(run.history), self.schedule.patience or self.schedule.epochs
        return epochs == self.schedule.epochs or epochs - run.best_epoch >= patience

    def take_step(self, run: Run, epoch: int, step: Step) -> None:
        schedule = self.schedule
        torch.manual_seed(int(np.random.default_rng([self.seed, 1, run.step]).integers(2**63)))
        rate = schedule.learning_rate * schedule.rate_decay ** (epoch // schedule.decay_every)
        run.optimiser.param_groups[0]["lr"] = rate
        with self.hardware.autocast():
            measures = self.objective(self.model.train(), step, epoch)
        run.optimiser.zero_grad()
        measures["loss"].backward()
        torch.nn.utils.clip_grad_value_(self.model.parameters(), schedule.clip)
        run.optimiser.step()
        if run.ema:
            run.ema.update_parameters(self.model)
        run.step += 1
        # Summed on the device and read once an epoch, so that a GPU never waits for the host.
        run.sums = {
            name: value.detach() + run.sums.get(name, 0) for name, value in measures.items()
        }

    def _end_epoch(self, run: Run, epoch: int, per_epoch: int, left: timedelta) -> None:
        run.check_finite(self.files.state)
        measures = {name: run.sums[name].item() / per_epoch for name in sorted(run.sums)}
        run.sums = {}
        model = cast(Model, run.ema.module) if run.ema else self.model
        with self.hardware.autocast():
            measures |= self.validate(model.eval())
        run.history.append(
            {"epoch": epoch, "step": run.step, "time": round(time.time()), **measures}
        )
        score = f"val_{self.schedule.keep_best}"
        if epoch == 1 or measures[score] > run.history[run.best_epoch - 1][score]:
            run.best_epoch = epoch
            run.best = {name: t.to("cpu", copy=True) for name, t in model.state_dict().items()}
        write_history(run.history, self.files.history, self.files.curves)
        figures = ", ".join(f"{name} {value:.3f}" for name, value in measures.items())
        log.info(f"epoch {epoch} of {self.schedule.epochs}: {figures}, {left} left")
