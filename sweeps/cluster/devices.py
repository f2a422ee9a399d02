"""The device that a worker computes on."""

import os
import socket
import warnings

import torch

from oodsweep.sweeps.cluster.environment import REHEARSAL_VARIABLE
from oodsweep.sweeps.cluster.faults import UnusableGpuError
from oodsweep.sweeps.cluster.nvidia import ask_nvidia

_OLDEST_DRIVER = {"11": 450, "12": 525, "13": 580}
"""By CUDA's major version."""


def device_for(gpu: float | None) -> torch.device:
    """The CPU only if no GPU was asked for. A share of a GPU gets that share of its memory."""
    if not gpu or os.environ.get(REHEARSAL_VARIABLE) == "1":
        return torch.device("cpu")
    if reason := _why_unusable():
        raise UnusableGpuError(
            f"torch cannot use the GPU of {socket.gethostname()}: {reason} To train on CPUs "
            "instead, set `resources: {gpu: 0}`."
        )
    torch.cuda.set_per_process_memory_fraction(float(gpu))  # The greedy one fails, not the other.
    return torch.device("cuda", torch.cuda.current_device())


def _why_unusable() -> str | None:
    built = torch.version.cuda
    if not built and not torch.version.hip:
        return f"torch {torch.__version__} is built for CPUs alone. Install a CUDA build."
    try:
        with warnings.catch_warnings(action="ignore"):  # The error says the same.
            torch.ones(1, device="cuda").add_(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        if "out of memory" in cause:
            raise
        return f"{cause}. {_advice(built)}" if built else f"{cause}."
    return None


def _advice(cuda: str) -> str:
    oldest = _OLDEST_DRIVER.get(cuda.partition(".")[0], 0)
    if not (drivers := ask_nvidia("driver_version")):
        return "`nvidia-smi` finds no GPU: install the driver, or give the container `--gpus all`."
    if int(drivers[0].partition(".")[0]) < oldest:
        return (
            f"This torch is built for CUDA {cuda}, which needs driver {oldest} or newer, and the "
            f"node has {drivers[0]}. Update the driver, or install a torch for an older CUDA."
        )
    return f"Check that torch for CUDA {cuda} supports this GPU, and that `nvidia-smi` is healthy."
