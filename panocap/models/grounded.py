"""panocap's own method: Up-Down, with a pointer that ties each word to one of its regions."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from panocap.config.schema import Architecture, Section
from panocap.features.batch import Batch
from panocap.models.base import Trace
from panocap.models.pointer import Pointer, Targets
from panocap.models.updown import UpDown


class Grounded(UpDown):
    """The pointer chooses among the regions of the first head."""

    PER_WORD = (*UpDown.PER_WORD, "pointer.embed_word.weight")

    class Settings(Section):
        pointer: Annotated[int, Field(ge=1, le=2048)] = 128

    def __init__(
        self, architecture: Architecture, features: int, words: int, settings: Settings
    ) -> None:
        super().__init__(architecture, features, words)
        self.pointer = Pointer(features, words, architecture.decoder, settings.pointer)

    def standardise_on(self, batch: Batch) -> None:
        super().standardise_on(batch)
        self.pointer.embed_regions.fit(torch.cat([batch.views[v].flat for v in self.attend[0]]))

    def point(self, batch: Batch, words: Tensor) -> dict[tuple[str, ...], Tensor]:
        photo = torch.arange(len(batch), device=words.device)
        return {tuple(self.attend[0]): self.pointer(self._targets(batch), photo, words).exp()}

    def support(self, batch: Batch, words: Tensor) -> Tensor:
        return self.pointer.support(self._targets(batch), words)

    def loss(self, trace: Trace) -> Tensor:
        assert trace.lesson
        lesson = trace.lesson
        taught = self._targets(lesson.batch), lesson.photo, lesson.words
        loss = super().loss(trace) + self.pointer.matching_loss(*taught)
        return loss + self.pointer.box_loss(*taught, lesson.right) if len(lesson.right) else loss

    def _targets(self, batch: Batch) -> Targets:
        return self.pointer.targets([batch.views[view] for view in self.attend[0]])
