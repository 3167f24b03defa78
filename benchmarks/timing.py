"""What the speed benchmarks share."""

import argparse
import resource
import time
from collections.abc import Callable

import torch


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto", choices=["auto", "fp32", "bf16"])
    parser.add_argument("--repeats", type=int, default=2, help="timed runs after a first one")
    parser.add_argument("--json", action="store_true")
    return parser


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The least time of `repeats` runs, after one that warms up."""
    times = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return round(min(times[1:] or times), 4)


def peak_gigabytes() -> float:
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2)
