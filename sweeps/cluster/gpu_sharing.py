"""How much of a GPU a trial gets, if its study does not say.

A small trial is bound by launching kernels, and leaves its GPU idle most of the time.
"""

import math
from dataclasses import replace

from oodsweep.sweeps.cluster.capacity import Capacity
from oodsweep.sweeps.config.resources import Resources
from oodsweep.sweeps.planning.cells import Cell
from oodsweep.sweeps.planning.memory import memory_needed

GIB = 2**30
MOST = 4
"""Trials to a GPU."""
MARGIN = 1.5
"""On the estimate of a trial's memory."""
CONTEXT = GIB
"""What CUDA itself takes in each process."""
UNSEEN_GPU = 15 * GIB
"""A T4's memory, for GPUs that are not up yet."""


def settled(cell: Cell, capacity: Capacity, width: int) -> Resources:
    """The cell's resources, with a number of GPUs. `width` jobs of the sweep can run at once."""
    asked = cell.resources
    if asked.gpu is not None:
        return asked
    if not capacity.gpus or cell.engine.type != "plain":
        return asked.with_gpu(min(1, capacity.gpus))
    # Ray fills one GPU before the next, so sharing among too few trials would leave GPUs idle.
    crowd = min(width, capacity.places(asked.cpu, 1 / MOST)) // capacity.gpus
    if crowd < 2 or not (needed := memory_needed(replace(cell, resources=asked.with_gpu(1)))):
        return asked.with_gpu(1)
    room = asked.memory * GIB if asked.memory else capacity.gpu_bytes or UNSEEN_GPU
    trials = max(1, min(crowd, int(room // (MARGIN * needed + CONTEXT))))
    return asked.with_gpu(math.floor(100 / trials) / 100)


def width_of(cell: Cell) -> int:
    """How many of the cell's jobs can run at once, for most of its search."""
    if cell.search is None:
        return 1
    return cell.search.budget - cell.search.depends_on(cell.search.budget - 1)
