"""Everything that a training run needs in order to go on exactly as if it had not stopped.

There is no random state in it: each step's randomness follows from the seed and the step's number.
"""

import math
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from panocap.io.formats import Format, Json
from panocap.io.tensors import read_tensors, under, write_tensors
from panocap.models.base import stored_name
from panocap.runtime.errors import PanocapError

FORMAT = Format("resume state", 1, cure="Delete it to start this training again.")


@dataclass
class Run:
    model: nn.Module
    optimiser: torch.optim.Optimizer
    ema: AveragedModel | None = None  # Of `model`, if the schedule asks for one.
    step: int = 0  # Steps done, over all epochs.
    sums: dict[str, Tensor] = field(default_factory=dict)  # Of this epoch's losses and rewards.
    history: list[Json] = field(default_factory=list)  # A row per epoch.
    best: dict[str, Tensor] = field(default_factory=dict)  # The weights of `best_epoch`.
    best_epoch: int = 0

    def check_finite(self, path: Path) -> None:
        if not all(t.isfinite().all() for t in (*self.sums.values(), *self.model.parameters())):
            raise PanocapError(
                f"The loss is not finite by step {self.step}. Lower learning_rate, or set "
                "xe.precision or scst.precision to fp32, which leaves regions and features as they "
                f"are. The last good state, if any, is kept in {path.parent}."
            )

    def save(self, path: Path) -> None:
        self.check_finite(path)
        groups = {"model": self.model.state_dict(), "best": self.best, "sums": self.sums}
        if self.ema:
            groups["average"] = self.ema.state_dict()
        groups |= {f"adam{i}": state for i, state in self.optimiser.state_dict()["state"].items()}
        tensors = {
            stored_name(f"{group}/{name}"): t
            for group in groups
            for name, t in groups[group].items()
        }
        header = FORMAT.header(step=self.step, history=self.history, best_epoch=self.best_epoch)
        write_tensors(path, header, tensors)

    def load(self, path: Path, most_steps: float = math.inf, per_epoch: int | None = None) -> bool:
        """False, with nothing changed, if the state is past `most_steps`."""
        header, tensors = read_tensors(path, FORMAT)
        step, history = header["step"], header["history"]
        if per_epoch and history:  # Version 0.1 gave a small fine-tune fewer steps an epoch.
            step += len(history) * per_epoch - history[-1]["step"]
        if step > most_steps:
            return False
        self.step, self.history = step, history
        self.best_epoch = header["best_epoch"]

        def weights(group: str, module: nn.Module) -> dict[str, Tensor]:
            return {name: tensors[stored_name(f"{group}/{name}")] for name in module.state_dict()}

        try:
            self.best = weights("best", self.model) if self.best_epoch else {}
            self.model.load_state_dict(weights("model", self.model))
            if self.ema:
                self.ema.load_state_dict(weights("average", self.ema))
        except (KeyError, RuntimeError):
            raise PanocapError(
                f"{path} does not fit the model as its code is now. Delete it to start again."
            ) from None
        parameters = list(self.model.parameters())
        self.sums = {
            name: t.to(parameters[0].device) for name, t in under("sums/", tensors).items()
        }
        # The moments only. Rates come from the settings, never from a file.
        moments = {
            i: state for i in range(len(parameters)) if (state := under(f"adam{i}/", tensors))
        }
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
        return True
