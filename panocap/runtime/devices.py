"""Finding a device, and sharing a workstation's cards between jobs."""

import ctypes
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from panocap.runtime.errors import PanocapError
from panocap.runtime.progress import log


def find_device(device: str) -> torch.device:
    """Resolve `auto`. A GPU that was asked for and is missing is an error, never a slow run."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
        if device == "cpu" and shutil.which("nvidia-smi"):
            log.warning(f"using the CPU: {why_no_gpu()}")
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise PanocapError(f"The device is cuda, but {why_no_gpu()}. Use a GPU or set it to cpu.")
    return torch.device(device)


@contextmanager
def claim_device(name: str) -> Iterator[torch.device]:
    """The device of one job. On a workstation, a job waits until it has a card to itself."""
    _keep_freed_memory()
    device = find_device(name)
    if device.type == "cpu" or "SLURM_JOB_ID" in os.environ:
        yield device
        return
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.split(",") if visible else map(str, range(torch.cuda.device_count()))
    with free_card(list(cards), Path(tempfile.gettempdir())) as index:
        torch.cuda.set_device(index)
        log.info(f"card {index}: {torch.cuda.get_device_name(index)}")
        yield torch.device("cuda", index)


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch's GPU allocator has an error of its own. cuBLAS, cuDNN and the CPU's have not."""
    signs = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED", "can't allocate memory")
    plain = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return plain or any(sign in str(error) for sign in signs)


def why_no_gpu() -> str:
    if torch.version.cuda is None:
        return f"this PyTorch ({torch.__version__}) is built without CUDA"
    return "PyTorch sees no GPU"


@contextmanager
def free_card(cards: list[str], folder: Path) -> Iterator[int]:
    """Wait for a card that no other job of this user holds, and yield its place in `cards`."""
    locks = [FileLock(folder / f"panocap-{os.getuid()}-gpu-{card}.lock") for card in cards]
    waiting = False
    while True:
        for index, lock in enumerate(locks):
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            try:
                yield index
                return
            finally:
                lock.release()
        if not waiting:
            log.info("waiting for a free GPU")
        waiting = True
        time.sleep(1)


def _keep_freed_memory() -> None:
    """Stop glibc from returning large blocks, which each step would then fault in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_max = -1, -4
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)
