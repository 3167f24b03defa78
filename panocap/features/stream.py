"""Grid features, read from their stores batch by batch. All of COCO's do not fit in memory."""

import os
import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from panocap.features.store import FORMAT, RAW_VIEW, Store


class Stream:
    """`places` has each photo's store, and its row there. The system's cache keeps what fits."""

    def __init__(self, places: Sequence[tuple[Store, int]], pinned: bool) -> None:
        self.places, self.pinned = places, pinned
        stores = {store.path: store for store, _ in places}
        self.checksums = {path: store.photo_checksums() for path, store in stores.items()}
        first = places[0][0]
        self.cells, self.width = int(first.offsets(RAW_VIEW)[1]), first.width
        self.bytes = 2 * self.cells * self.width  # Of one photo.

    def prefetch(self, photos: np.ndarray) -> None:
        """Have the system read these in the background, so that `take` finds them in memory."""
        for store, row in (self.places[p] for p in photos if hasattr(os, "posix_fadvise")):
            with store.open_raw() as file:
                os.posix_fadvise(
                    file.fileno(), row * self.bytes, self.bytes, os.POSIX_FADV_WILLNEED
                )

    def take(self, photos: np.ndarray) -> tuple[Tensor, np.ndarray]:
        shape = (len(photos), self.cells, self.width)
        vectors = torch.empty(shape, dtype=torch.float16, pin_memory=self.pinned)
        for photo, grid in zip(photos, vectors.numpy(), strict=True):
            store, row = self.places[photo]
            with store.open_raw() as file:
                file.seek(row * self.bytes)
                whole = file.readinto(grid.data) == self.bytes
            if not whole or zlib.crc32(grid.data) != self.checksums[store.path][row]:
                raise FORMAT.damaged(store.path, f"{store.ids[row]} does not match its checksum")
        return vectors.flatten(0, 1), np.full(len(photos), self.cells)
