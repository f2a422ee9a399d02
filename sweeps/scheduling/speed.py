"""How fast a device works, in the two units that work is counted in."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import NamedTuple


class Work(NamedTuple):
    flops: float = 0.0
    """Of large matrix products, with other arithmetic counted at its cost in those."""
    calls: float = 0.0
    """Of small tensor operations, whose time does not depend on their size."""

    def plus(self, other: "Work") -> "Work":
        return Work(self.flops + other.flops, self.calls + other.calls)

    def times(self, factor: float) -> "Work":
        return Work(factor * self.flops, factor * self.calls)


@dataclass(frozen=True)
class Speed:
    flops: float
    calls: float
    """Both a second."""

    def seconds(self, work: Work) -> float:
        return work.flops / self.flops + work.calls / self.calls

    def shared_by(self, devices: float) -> "Speed":
        """On several cores or GPUs, or on a part of one."""
        return Speed(self.flops * devices, self.calls)


TYPICAL_CORE = Speed(flops=70e9, calls=150e3)
TYPICAL_GPU = Speed(flops=60e12, calls=150e3)
"""An assumption: a fifth of an A100's peak in bf16. No GPU has been measured."""


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def measure_core() -> Speed:
    """One core of this machine, in half a second. It counts CPU time, which other load spares."""
    import torch

    def products(_: int) -> float:
        torch.set_num_threads(1)
        rows, weights = torch.ones(384, 384), torch.ones(384, 1536)
        return 2 * rows.numel() * 1536 * _rate(lambda: rows @ weights)

    def small_operations() -> None:
        value = torch.ones(4, requires_grad=True) * 1
        for _ in range(25):
            value = torch.tanh(value) + value
        value.sum().backward()

    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(busy := min(cores(), 16)) as pool:  # They share caches and units.
            flops = median(pool.map(products, range(busy)))
    finally:
        torch.set_num_threads(threads)
    with torch.enable_grad():
        return Speed(flops, 100 * _rate(small_operations))


def _rate(work: Callable[[], object]) -> float:
    work()
    started, count = time.thread_time(), 0
    while (spent := time.thread_time() - started) < 0.2:
        work()
        count += 1
    return count / spent
