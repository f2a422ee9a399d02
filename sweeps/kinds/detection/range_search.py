"""Turning ranges of t, λ and β into lists, by TPE on dev AUROC. It sees no test data.

A cell then goes on as if the study had given those lists.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from oodsweep.core.calibration.calibrated import mean_and_scale
from oodsweep.core.methods.diffusion.settings import FIRST_VALUES, schedule, spread
from oodsweep.core.metrics.detection import auroc
from oodsweep.core.schema import key_of
from oodsweep.core.storage.manifest import UNKNOWN_TRAIN, VariantRecord
from oodsweep.core.storage.store import Store
from oodsweep.sweeps.config.space import Params, Search
from oodsweep.sweeps.config.trainings import trainings_of
from oodsweep.sweeps.kinds.detection.ranges import RangedCell
from oodsweep.sweeps.planning.cells import Measurements
from oodsweep.sweeps.search.sampler import propose


class RangeSearch:
    """Searches the ranges of t and λ for one training. `RangedRun` drives it.

    Every t is tried with every λ, since a new λ needs no pass of the model.
    """

    def __init__(self, cell: RangedCell, store: Store) -> None:
        self._settings, self._chooser = cell.study.diffusion, cell.chooser
        self._store, self._id = store, cell.record.id
        self._space = {n: r for n, r in self._settings.ranges.items() if n != "beta"}
        self._tried = min(FIRST_VALUES, self._settings.trials)
        self.lists = {name: spread(each, self._tried) for name, each in self._space.items()}
        self.score: float | None = None
        """Once the search has ended, the mean over detectors of each one's best dev AUROC."""
        self._aurocs: dict[str, float] = {}

    def with_lists(self, cell: RangedCell) -> RangedCell:
        """The cell as it would be if the study listed the values that have been chosen so far."""
        lists = {name: sorted(values) for name, values in self.lists.items()}
        study = cell.study.model_copy(update={"diffusion": self._settings.listed(lists)})
        variants = {(each.model.title, each.title): each.variants for each in trainings_of(study)}
        return replace(cell, variants=variants[cell.record.model, cell.record.method])

    def on_dev(self, cell: RangedCell) -> RangedCell:
        """The cell with the values so far, and without its test sets."""
        kept = [f"{self._id}/{part}" for part in ("train", "dev", UNKNOWN_TRAIN)] + [self._chooser]
        data = {split: rows for split, rows in cell.data.items() if split in kept}
        return replace(self.with_lists(cell), data=data, extras=[])

    def tell(self, found: Measurements) -> None:
        """Take in the stored scores of `on_dev`, and add the next values or end the search."""
        scored = [(variant, self._auroc(variant, found)) for variant in found.variants]
        if not self._space or self._tried == self._settings.trials:
            self.score = _objective(scored, {})
            return
        values = itertools.product(*self.lists.values())
        points = [dict(zip(self.lists, each, strict=True)) for each in values]
        history = [(point, _objective(scored, point)) for point in points]
        proposed = propose(Search(space=self._space), 0, self._tried, history, minimise=False)
        for name, value in proposed.items():
            inside = min(max(float(f"{value:.3g}"), self._space[name].low), self._space[name].high)
            rounded = value if isinstance(value, int) else inside
            self.lists[name] = list(dict.fromkeys([*self.lists[name], rounded]))
        self._tried += 1

    def _auroc(self, variant: VariantRecord, found: Measurements) -> float:
        if (key := key_of(variant)) not in self._aurocs:
            inside, outside = np.zeros(1), np.zeros(1)
            for term in variant.terms:
                files = found.scorers[term.scorer]
                own, other = (
                    self._store.read_columns(files[split])["score"].astype(np.float64)
                    for split in (f"{self._id}/dev", str(self._chooser))
                )
                weight = term.weight / (mean_and_scale(own)[1] if variant.standardise else 1)
                inside, outside = inside + weight * own, outside + weight * other
            self._aurocs[key] = auroc(inside, outside)
        return self._aurocs[key]


def _objective(scored: list[tuple[VariantRecord, float]], point: dict[str, Any]) -> float:
    """Average over detectors the best dev AUROC among their settings that agree with `point`."""
    best: dict[str, float] = defaultdict(float)
    for variant, score in scored:
        if all(variant.options.get(name, value) == value for name, value in point.items()):
            best[variant.detector] = max(best[variant.detector], score)
    return fmean(best.values() or [0.0])


def next_beta(cell: RangedCell, earlier: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """A new schedule, given the last β and the score of each earlier training."""
    search = Search(space={"beta": cell.study.diffusion.ranges["beta"]})
    history: list[tuple[Params, float]] = [({"beta": last}, score) for last, score in earlier]
    for attempt in range(100):
        chosen = schedule(float(propose(search, attempt, len(earlier), history, False)["beta"]))
        if all(chosen[1] != last for last, _ in earlier):
            break
    return chosen


def with_beta(cell: RangedCell, beta: Sequence[float]) -> RangedCell:
    assert cell.config is not None
    given = {"beta": list(beta)}
    config = cell.config.model_copy(update={"options": cell.config.options | given})
    record = cell.record.model_copy(update={"options": cell.record.options | given})
    return replace(cell, config=config, record=record)
