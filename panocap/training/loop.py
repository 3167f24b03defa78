"""The training loop, for every model and both objectives."""

import math
import time
from dataclasses import dataclass, replace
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
from panocap.runtime.progress import SCORES, Progress, log, readable
from panocap.training import parallel
from panocap.training.corpus import Corpus, Step
from panocap.training.resume import Run
from panocap.training.validation import Validation, clearly_beats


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
    start: ModelFile | None = None  # What is being fine-tuned. It is kept if it is clearly better.

    def __post_init__(self) -> None:
        self.model = self.file.model.to(self.hardware.device)
        self.validate = Validation(self.corpus, self.file.vocabulary, self.schedule.max_words)
        self.forward = parallel.synchronised(self.model, self.objective)
        self.writes = parallel.rank() == 0

    def train(self, stage: str, model: Path) -> None:
        """Train, or go on training, and write the best epoch's weights to `model`."""
        per_epoch = len(self.plan(0))
        run = Run(self.model, self.optimiser(), self._ema(per_epoch))
        steps = per_epoch * self.schedule.epochs
        if self.files.state.exists() and run.load(self.files.state, steps, per_epoch):
            log.info(f"resuming after {run.step:,} of {steps:,} steps")
        elif cider := self.file.training.get("val_cider"):
            log.info(f"starting from {_figures({'val_cider': cider})}")
        to_beat = self._validate_start(self.start) if self.start else {}
        log.info(f"training on {len(self.corpus.train):,} photos, in {per_epoch:,} steps an epoch")
        progress, saved = Progress("steps", steps, run.step), time.monotonic()
        while not self._finished(run):
            epoch, first = divmod(run.step, per_epoch)
            plan = self.plan(epoch)[first:]
            for step, coming in zip_longest(plan, plan[1:]):
                if coming:
                    self.corpus.bank.prefetch(parallel.own_part(coming).photos)
                self.take_step(run, epoch, step)
                progress.advance()
                if not coming:
                    self._end_epoch(run, epoch + 1, per_epoch, progress.time_left())
                due = self._finished(run) or time.monotonic() - saved >= self.files.save_seconds
                if due and self.writes:
                    run.save(self.files.state)
                    saved = time.monotonic()
        self._write_history(run)
        if self.writes:
            self._best(run, stage, to_beat).write(model)

    def _validate_start(self, start: ModelFile) -> dict[str, float]:
        validate = Validation(self.corpus, start.vocabulary, self.schedule.max_words)
        with self.hardware.autocast():
            model = start.model.to(self.hardware.device).eval()
            measures = parallel.from_first(lambda: validate(model))
        log.info(f"the starting model: {_figures(measures)}")
        return measures

    def _best(self, run: Run, stage: str, to_beat: dict[str, float]) -> ModelFile:
        """The starting model counts as epoch 0. It keeps its own words, and so its captions."""
        if self.schedule.keep_best == "last":  # A resumed run may have begun by another rule.
            self._keep_epoch(run)
        file, best = self.file, run.history[run.best_epoch - 1]
        self.model.load_state_dict(run.best)
        # Unlike CIDEr, BLEU gives credit for words that every caption has, such as an opening.
        score = "val_cider" if self.schedule.keep_best == "cider" else "val_bleu4"
        if self.start and self._is_clearly_better(self.start, score):
            log.warning(
                f"keeping the starting model, since its {score} of {100 * to_beat[score]:.1f} is "
                f"clearly above the {100 * best[score]:.1f} of epoch {best['epoch']}. More "
                "photos, or another xe.learning_rate, may help"
            )
            file = replace(file, model=self.start.model, vocabulary=self.start.vocabulary)
            best = to_beat | {"epoch": 0}
        else:
            log.info(f"keeping epoch {run.best_epoch}")
        record = {
            "stage": stage,
            "seed": self.seed,
            "epoch": best["epoch"],
            "val_cider": best["val_cider"],
            "precision": self.hardware.precision,
        }
        return replace(file, training=file.training | record)

    def _is_clearly_better(self, start: ModelFile, score: str) -> bool:
        """A tie, or a lead that luck can explain, is no reason to throw training away."""

        def by_photo(file: ModelFile) -> np.ndarray:
            validate = Validation(self.corpus, file.vocabulary, self.schedule.max_words)
            with self.hardware.autocast():
                return validate.by_photo(file.model.eval(), score)

        return clearly_beats(by_photo(start), by_photo(self.file), score)

    def _keep_epoch(self, run: Run) -> None:
        """Make the epoch that has just ended the best one."""
        weights = (run.ema.module if run.ema else self.model).state_dict()
        run.best_epoch = len(run.history)
        run.best = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}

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
        random = np.random.default_rng([self.seed, 1 + parallel.rank(), run.step])
        torch.manual_seed(int(random.integers(2**63)))
        rate = schedule.learning_rate * schedule.rate_decay ** (epoch // schedule.decay_every)
        run.optimiser.param_groups[0]["lr"] = rate
        with self.hardware.autocast():
            measures = self.forward(self.model.train(), parallel.own_part(step), epoch)
        run.optimiser.zero_grad()
        measures["loss"].backward()
        torch.nn.utils.clip_grad_value_(self.model.parameters(), schedule.clip)
        run.optimiser.step()
        if run.ema:
            run.ema.update_parameters(self.model)
        run.step += 1
        measures = parallel.averaged(measures)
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
            measures |= parallel.from_first(lambda: self.validate(model.eval()))
        run.history.append(
            {"epoch": epoch, "step": run.step, "time": round(time.time()), **measures}
        )
        score = "epoch" if self.schedule.keep_best == "last" else f"val_{self.schedule.keep_best}"
        if epoch == 1 or run.history[-1][score] > run.history[run.best_epoch - 1][score]:
            self._keep_epoch(run)
        self._write_history(run)
        log.info(f"epoch {epoch} of {self.schedule.epochs}: {_figures(measures)}, {left} left")

    def _write_history(self, run: Run) -> None:
        if self.writes:
            write_history(run.history, self.files.history, self.files.curves)


def _figures(measures: dict[str, float]) -> str:
    shown = readable(measures).items()
    return ", ".join(f"{name} {value:.{1 if name in SCORES else 3}f}" for name, value in shown)
