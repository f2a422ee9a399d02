"""The measured speed of this machine's cores."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from statistics import median
from typing import TYPE_CHECKING

from oodsweep.sweeps.scheduling.cost import Shape
from oodsweep.sweeps.scheduling.speed import Speed

if TYPE_CHECKING:
    from torch import nn

_WIDTH, _HEADS, _TEXTS, _TOKENS = 128, 2, 16, 24


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def measure_core() -> Speed:
    """One core of this machine, in a second. It counts CPU time, which other load spares."""
    import torch

    def small_operations() -> None:
        value = torch.ones(4, requires_grad=True) * 1
        for _ in range(25):
            value = torch.tanh(value) + value
        value.sum().backward()

    with torch.random.fork_rng(devices=[]):
        layers = [
            torch.nn.TransformerEncoderLayer(
                _WIDTH, _HEADS, 4 * _WIDTH, dropout=0, activation="gelu", batch_first=True
            )
            for _ in range(min(cores(), 16))
        ]
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(len(layers)) as pool:  # Cores share caches and units.
            flops = median(pool.map(_training_flops, layers))
    finally:
        torch.set_num_threads(threads)
    with torch.enable_grad():
        return Speed(flops, 100 * _rate(small_operations))


def _training_flops(layer: "nn.Module") -> float:
    """A bare matrix product would overstate it, by half on a core with AVX-512."""
    import torch

    torch.set_num_threads(1)
    weights = sum(weight.numel() for weight in layer.parameters())
    shape = Shape(1, _WIDTH, _HEADS, vocabulary=0, words=0, body=weights, longest=_TOKENS)
    batch = torch.ones(_TEXTS, _TOKENS, _WIDTH, requires_grad=True)
    return shape.step([_TOKENS], _TEXTS).flops * _rate(lambda: layer(batch).sum().backward())


def _rate(work: Callable[[], object]) -> float:
    """The median of five spells, as the first pays for fresh memory and any may meet a stall."""

    def spell() -> float:
        started, count = time.thread_time(), 0
        while (spent := time.thread_time() - started) < 0.1:
            work()
            count += 1
        return count / spent

    return median(spell() for _ in range(5))
