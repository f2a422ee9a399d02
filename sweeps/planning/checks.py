"""Refusing cells that cannot work, without loading any weights."""

import importlib.util

from oodsweep.core.detectors import DETECTORS
from oodsweep.core.errors import InputError
from oodsweep.core.extras import missing
from oodsweep.core.methods import method_class
from oodsweep.core.model_config import ModelConfig
from oodsweep.core.models import longest_input
from oodsweep.sweeps.planning.cells import Cell


def check_cells(cells: list[Cell]) -> None:
    """Raise `InputError` for the first fault."""
    for cell in cells:
        _check_snapshots(cell)
    # The rest depends on neither size nor seed.
    kinds = {(c.record.id, c.record.model, c.record.method, c.record.noise): c for c in cells}
    for cell in kinds.values():
        if cell.config is not None:
            _check_length(cell, cell.config)
            method_class(cell.config.method).check(cell.config)
        if cell.engine.type == "deepspeed" and not importlib.util.find_spec("deepspeed"):
            raise InputError(f"The deepspeed engine {missing('deepspeed')}")
    for cell in cells:
        if cell.variants and cell.config and method_class(cell.config.method).needs_labels:
            _check_labelled(cell, cell.config)


def _check_length(cell: Cell, config: ModelConfig) -> None:
    if (longest := longest_input(config.model)) and config.max_length > longest > 0:
        raise InputError(
            f"max_length is {config.max_length}, but '{cell.record.model}' reads {longest} at most."
        )


def _check_labelled(cell: Cell, config: ModelConfig) -> None:
    """Detection keeps unlabelled rows, and a classifier has no use for them."""
    labels = {*(cell.train.label or [None]), *(cell.dev.label or [None])}
    if len(config.classes) < 2 or not labels <= set(config.classes):
        others = [
            name
            for name, detector in DETECTORS.items()
            if not (detector.method and method_class(detector.method).needs_labels)
        ]
        raise InputError(
            f"The detector '{cell.variants[0][0]}' fine-tunes a classifier, so every train and dev "
            f"row of '{cell.record.id}' needs one of at least two labels. Detectors that need none "
            f"are {', '.join(others)}."
        )


def _check_snapshots(cell: Cell) -> None:
    if not cell.s or cell.settings is None or cell.search is None:
        return
    lengths = (cell.settings.updated(p).total_steps(len(cell.train)) for p in cell.search.corners())
    if cell.s[-1] > (steps := min(lengths)):
        raise InputError(
            f"s = {cell.s[-1]:,} is beyond the {steps:,} steps that '{cell.record.model}' trains "
            f"for at size {cell.record.size:,}. Lower `diffusion.s`, or raise `train.steps`."
        )
