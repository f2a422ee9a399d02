"""What the benchmarks share: alternating runs, and how figures are printed."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import TypeVar

T = TypeVar("T")

OODSWEEP = [sys.executable, "-m", "oodsweep.sweeps"]
TINY = "google/bert_uncased_L-2_H-128_A-2"
SIX_LAYERS = "sentence-transformers/all-MiniLM-L6-v2"


def alternate(contenders: Mapping[str, Callable[[], T]], repeats: int) -> dict[str, list[T]]:
    """Each contender's results. They take turns, so that a drift in speed hits all alike."""
    results: dict[str, list[T]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            results[name].append(contender())
    return results


def timed(work: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def output_of(command: Sequence[object]) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}")
    return done.stdout


def spread(values: Sequence[float], unit: str = "s") -> str:
    """The median, and the range."""
    scale = 1000 if unit == "ms" else 1
    middle, low, high = (scale * f(values) for f in (median, min, max))
    return f"{middle:.1f} {unit}" + (f" ({low:.1f} to {high:.1f})" if len(values) > 1 else "")


def machine() -> str:
    import torch

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    capability = torch.backends.cpu.get_cpu_capability()
    name = names[0] if names else platform.processor()
    return f"{os.cpu_count()} cores of {name} ({capability}), torch {torch.__version__}"
