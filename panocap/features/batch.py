"""The features of a few photos, as a model takes them."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Vectors:
    """The region vectors of a batch, photo after photo, without padding."""

    flat: Tensor  # [counts.sum(), D]
    counts: np.ndarray  # [photos]. On the host, so that shapes never wait for the device.


@dataclass(frozen=True)
class Batch:
    global_feature: Tensor  # [photos, D]: the mean of each photo's feature map.
    views: dict[str, Vectors]  # "boxes", "things", "stuff", "grid"

    def __len__(self) -> int:
        return len(self.global_feature)
