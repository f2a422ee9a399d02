"""Whether a study's trainings fit in memory."""

import os

import torch

from oodsweep.core.training.memory import training_bytes
from oodsweep.sweeps.planning.cells import Cell

GIB = 2**30
ASSUMED_GPU = 24 * GIB
"""For a study that asks for GPUs and is planned on a machine without one."""


def memory_needed(cell: Cell) -> int:
    """The bytes that one rank needs for the cell's largest batch; 0 if nothing is trained."""
    if cell.config is None or cell.settings is None or cell.search is None:
        return 0
    model, gpu = cell.config.model, _uses_gpu(cell)
    corners = (cell.settings.updated(params) for params in cell.search.corners())
    return max(training_bytes(model, settings, cell.engine, gpu=gpu) for settings in corners)


def sizing_warnings(cells: list[Cell]) -> list[str]:
    warnings = {}
    for cell in {cell.record.model: cell for cell in cells if cell.settings}.values():
        needed, (room, whose) = memory_needed(cell), _room(cell)
        if needed > room:
            warnings[cell.record.model] = (
                f"{cell.record.model} needs about {needed / GIB:.3g} GiB a rank, and {whose} "
                f"{room / GIB:.3g}. Shard it with `engine: {{type: deepspeed, workers: "
                f"{2 * cell.engine.workers}, zero_stage: 3}}`, or set `engine.accumulation` or "
                "`engine.activation_checkpointing`."
            )
    return list(warnings.values())


def _uses_gpu(cell: Cell) -> bool:
    return torch.cuda.is_available() if cell.resources.gpu is None else cell.resources.gpu > 0


def _room(cell: Cell) -> tuple[float, str]:
    """The memory that a rank can have, and how that is known."""
    share = cell.resources.gpu or 1
    if cell.resources.memory:
        return share * cell.resources.memory * GIB, "`resources` gives it"
    if not _uses_gpu(cell):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "this machine has"
    if torch.cuda.is_available():
        return share * torch.cuda.get_device_properties(0).total_memory, "this GPU gives it"
    return share * ASSUMED_GPU, "without `resources.memory` it is taken to have"
