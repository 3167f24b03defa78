"""Putting a stream of photos through a network in batches, as large as memory allows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from math import prod
from operator import attrgetter
from typing import Generic, TypeVar

from panocap.networks.hardware import Hardware
from panocap.runtime.devices import is_out_of_memory
from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import log

T = TypeVar("T")
U = TypeVar("U")

# The photos among which a batch is gathered, and its most pixels. A CPU gains only on small ones.
_LIMITS = {"cuda": (64, 2**23), "cpu": (16, 4 * 320**2)}


class Batched(Generic[T, U]):
    """`forward` takes a list of photos that have one `shape`, and gives an output for each.

    Only equal shapes share a batch, so no padding reaches a result.
    """

    def __init__(
        self,
        forward: Callable[[list[T]], Iterable[U]],
        hardware: Hardware,
        shape: Callable[[T], tuple[int, ...]] = attrgetter("size"),
    ) -> None:
        self.forward, self.shape = forward, shape
        self.window, self.pixels = _LIMITS.get(hardware.device.type, _LIMITS["cpu"])

    def __call__(self, photos: Iterable[T]) -> Iterator[U]:
        """Each photo's output, in order. A batch is computed when its first photo's turn comes."""
        numbered = enumerate(photos)
        ahead = deque(islice(numbered, self.window))
        done: dict[int, U] = {}
        while ahead:
            first, shape = ahead[0][0], self.shape(ahead[0][1])
            while first not in done:
                alike = ((n, p) for n, p in ahead if n not in done and self.shape(p) == shape)
                batch = dict(islice(alike, max(1, self.pixels // prod(shape))))
                done |= self._attempt(batch, prod(shape))
            yield done.pop(first)
            ahead.popleft()
            ahead.extend(islice(numbered, 1))

    def _attempt(self, batch: dict[int, T], pixels: int) -> dict[int, U]:
        """Nothing if memory runs out. The next attempt must wait until the error is gone."""
        try:
            return dict(zip(batch, self.forward(list(batch.values())), strict=True))
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        if len(batch) == 1:
            raise PanocapError(
                "The device ran out of memory on a single photo. Stop other programs that use it, "
                "use a larger one, or lower the size at which this network sees photos."
            )
        self.pixels = len(batch) // 2 * pixels
        log.warning(f"out of memory at {len(batch)} photos, so going on with {len(batch) // 2}")
        return {}
