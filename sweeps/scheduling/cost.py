"""The work of a cell's trainings and passes, counted from its model's shape and its texts."""

import itertools
import math
from functools import cached_property
from statistics import fmean

from oodsweep.core.data.examples import Examples
from oodsweep.core.manifest import Range
from oodsweep.core.measurements import Pass
from oodsweep.core.models import count_parameters, count_word_parameters, load_config
from oodsweep.core.training.settings import BEST_CHECKS, TrainSettings
from oodsweep.sweeps.config.space import ends_of
from oodsweep.sweeps.planning.cells import Cell
from oodsweep.sweeps.scheduling.speed import Work

# Fitted to the times of single steps and passes on a CPU, by benchmarks/cost.py.
_BYTES_A_TOKEN = 4.4
_FLOPS_A_HIDDEN_VALUE = 1500
"""Norms, activations and copies, in each layer."""
_FLOPS_AN_ATTENTION_VALUE = 150
_FLOPS_A_LOGIT = 100
_FLOPS_AN_UPDATE = 250
"""Of one weight, by clipping and AdamW."""
_FLOPS_A_LOADED_WEIGHT = 500
_CALLS_A_LAYER = 100
_CALLS_A_STEP = 300
_CALLS_A_TEXT = 10
_CALLS_A_JOB = 30_000
_TOKENS_A_BATCH = 2048
_LENGTHS = ("batch_size", "steps", "epochs", "min_steps")

_lengths: dict[str, list[float]] = {}
"""By digest, the tokens of a sample of texts."""


class CellCost:
    def __init__(self, cell: Cell) -> None:
        assert cell.config is not None
        assert cell.method is not None
        self.cell, self._longest = cell, cell.config.max_length
        model = cell.config.model
        shape = load_config(model).get_text_config()
        self._layers = getattr(shape, "num_hidden_layers", 1)
        self._heads = getattr(shape, "num_attention_heads", 1)
        self._width, self._vocabulary = shape.hidden_size, shape.vocab_size
        self._words, self._decoded = count_word_parameters(model), cell.method.decoded_share
        self._body = count_parameters(model) - self._words
        self._rows = {rows.digest: rows for rows in cell.data.values()}
        self.job = Work(_FLOPS_A_LOADED_WEIGHT * (self._body + self._words), _CALLS_A_JOB)
        """Loading the model, and storing what comes of it."""

    @cached_property
    def likely_settings(self) -> list[TrainSettings | None]:
        """An even spread of the training lengths and batch sizes that the search may choose."""
        if self.cell.settings is None:
            return [None]
        space = {n: d for n, d in self.cell.record.space.items() if n in _LENGTHS}
        values = [_spread(dimension) for dimension in space.values()]
        points = (dict(zip(space, point, strict=True)) for point in itertools.product(*values))
        return [self.cell.settings.updated(point) for point in points]

    def steps(self, settings: TrainSettings | None, share: float = 1.0) -> int:
        return math.ceil(share * settings.total_steps(len(self.cell.train))) if settings else 0

    def training(self, settings: TrainSettings | None, share: float = 1.0) -> Work:
        """A trial's optimiser steps, or a share of them."""
        if settings is None:
            return Work()
        train = self.cell.train
        batch = len(train) / math.ceil(len(train) / settings.batch_size)
        updated = self._body + (self._words if self._decoded else 0)
        flops = 3 * batch * self._flops_a_text(train, self._decoded) + _FLOPS_AN_UPDATE * updated
        calls = 3 * _CALLS_A_LAYER * self._layers + _CALLS_A_STEP + _CALLS_A_TEXT * batch
        work = Work(flops, calls).times(self.steps(settings, share))
        return work.plus(self.forward(self.cell.dev).times(BEST_CHECKS * bool(settings.keep_best)))

    def forward(self, rows: Examples, decoded: float | None = None) -> Work:
        """One pass without gradients."""
        flops = self._flops_a_text(rows, self._decoded if decoded is None else decoded)
        batches = min(1, fmean(self._tokens(rows)) / _TOKENS_A_BATCH)
        calls = _CALLS_A_TEXT + batches * _CALLS_A_LAYER * self._layers
        return Work(flops, calls).times(len(rows))

    def scoring(self, wanted: Pass) -> Work:
        rows, option = self._rows[wanted.data], wanted.spec.option
        if wanted.spec.name in ("features", "vocabulary"):
            return self.forward(rows, decoded=0).times(wanted.spec.name == "features")
        # A method that decodes a share of the tokens takes as many passes as it needs for all.
        repeats = (option("draws") or 1) / (self._decoded or 1)
        if samples := option("samples"):
            repeats *= samples * (option("reverse_steps") or 1) / len(rows)
        return self.forward(rows).times(repeats)

    def _flops_a_text(self, rows: Examples, decoded: float) -> float:
        layers, width, lengths = self._layers, self._width, self._tokens(rows)
        token = 2 * self._body + _FLOPS_A_HIDDEN_VALUE * layers * width
        token += decoded * (2 * self._words + _FLOPS_A_LOGIT * self._vocabulary)
        pair = layers * (4 * width + _FLOPS_AN_ATTENTION_VALUE * self._heads)
        return fmean(length * (token + pair * min(length, self._longest)) for length in lengths)

    def _tokens(self, rows: Examples) -> list[float]:
        """Texts are cut at `max_length`, but a question's context is read whole, in windows."""
        if rows.digest not in _lengths:
            sample = rows.take(range(0, len(rows), math.ceil(len(rows) / 50))).joined()
            _lengths[rows.digest] = [2 + len(text.encode()) / _BYTES_A_TOKEN for text in sample]
        longest = math.inf if rows.answers is not None else self._longest
        return [min(length, longest) for length in _lengths[rows.digest]]


def _spread(dimension: list | Range) -> list:
    if not isinstance(dimension, Range):
        return dimension
    low, high = ends_of(dimension)
    points = [
        low * (high / low) ** p if dimension.log else low + p * (high - low)
        for p in (0.2, 0.5, 0.8)
    ]
    return [max(1, round(point)) for point in points]
