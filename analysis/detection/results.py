"""A detection run, calibrated once for all the analyses of a report."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from oodsweep.analysis.detection.frames import ID_TEST, at_defaults, beta_text, over_seeds, typed
from oodsweep.analysis.run import Run
from oodsweep.core.calibration import Calibrated, StoredScores, calibrate
from oodsweep.core.manifest import CellRecord, DetectionRecord
from oodsweep.core.metrics import detection as metrics

DETECTOR = ["id", "model", "detector", "size"]
"""The columns that name a detector, over its seeds."""
SETTING = ["noise", "beta", "s", "t", "lambda"]
METRICS = ["auroc", "far95", "frr95", "aupr_id", "aupr_ood", "auroc_equal_length"]
COLUMNS = ["id", "ood", "model", "detector", "size", "seed", *SETTING, "auroc", "far95", "selected"]
COLUMNS += [*METRICS[2:], "dev_auroc"]


class DetectionResults:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.study = run.manifest.detection or DetectionRecord()
        self.scorers = StoredScores(run.manifest, run.store)
        self._words: dict[str, np.ndarray] = {}

    @cached_property
    def calibrated(self) -> list[Calibrated]:
        everything = calibrate(self.run.manifest, self.run.store)
        return sorted(everything, key=lambda each: (*detector_of(each), each.seed))

    @cached_property
    def selected(self) -> list[Calibrated]:
        return [each for each in self.calibrated if each.selected]

    def ood_sets(self, id_set: str) -> dict[str, str]:
        """The split of each set that an ID set is tested against, in the study's order."""
        return {each.ood: each.data for each in self.run.manifest.pairings if each.id == id_set}

    def test_sets(self, id_set: str) -> dict[str, str]:
        """The ID test split, then the OOD sets."""
        return {ID_TEST: f"{id_set}/test", **self.ood_sets(id_set)}

    def words(self, split: str) -> np.ndarray:
        if split not in self._words:
            self._words[split] = metrics.word_counts(self.run.examples(split).joined())
        return self._words[split]

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each setting of each detector on each OOD set."""
        rows = []
        for each in self.calibrated:
            test = f"{each.id}/test"
            inside = each.scores(self.scorers, test)
            for ood, split in self.ood_sets(each.id).items():
                outside = each.scores(self.scorers, split)
                row = {
                    "ood": ood,
                    "auroc": metrics.auroc(inside, outside),
                    "far95": metrics.far95(inside, outside),
                    "selected": each.selected,
                    "frr95": metrics.frr95(inside, outside),
                    "aupr_id": metrics.aupr_id(inside, outside),
                    "aupr_ood": metrics.aupr_ood(inside, outside),
                    "auroc_equal_length": metrics.auroc_equal_length(
                        inside, outside, self.words(test), self.words(split)
                    ),
                    "dev_auroc": each.dev_auroc,
                }
                rows.append(describe(each) | row)
        scores = dict.fromkeys([*METRICS, "dev_auroc"], "float64")
        return typed(rows, COLUMNS).astype(scores | {"selected": "bool"})

    @cached_property
    def by_set(self) -> pd.DataFrame:
        """The selected settings on each OOD set, over seeds."""
        return over_seeds(self.table[self.table["selected"]], [*DETECTOR, "ood"], METRICS)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The selected settings averaged over OOD sets, then seeds; best first in each ID set."""
        scores = ["auroc", "far95", "dev_auroc"]
        chosen = self.table[self.table["selected"]]
        per_seed = chosen.groupby([*DETECTOR, "seed"], as_index=False)[scores].mean()
        return over_seeds(per_seed, DETECTOR, scores).sort_values(
            ["id", "auroc", "far95"], ascending=[True, False, True], ignore_index=True
        )

    @cached_property
    def largest(self) -> pd.DataFrame:
        """`ranking`, for each detector at its largest training size."""
        return at_defaults(self.ranking, "size", by=DETECTOR[:3])

    def seeds_of(self, row: Any) -> list[Calibrated]:
        """The selected settings behind a row of `ranking`, lowest seed first."""
        key = tuple(row[column] for column in DETECTOR)
        return [each for each in self.selected if detector_of(each) == key]

    def label(self, model: str, detector: str) -> str:
        """A detector's name, with its model where the study has it for several."""
        models = {each.model for each in self.selected if each.detector == detector}
        return f"{detector} ({model})" if len(models) > 1 else detector

    def default_cells(self, specs: Iterable[str]) -> list[CellRecord]:
        """Of the cells with such outputs, each model's at its largest size and default noise, β."""
        wanted = set(specs)
        cells = [cell for cell in self.run.done if wanted & {out.name for out in cell.outputs}]
        if not cells:
            return []
        frame = pd.DataFrame([describe_cell(cell) | {"method": cell.method} for cell in cells])
        frame = at_defaults(frame, "size", "noise", "beta", by=["id", "model", "method"])
        return [cells[row] for row in frame.sort_values(["id", "model", "method", "seed"]).index]


def detector_of(each: Calibrated) -> tuple[str, str, str, int]:
    return (each.id, each.model, each.detector, each.size)


def describe(each: Calibrated) -> dict[str, Any]:
    """The table columns that identify a setting."""
    setting = each.setting
    values = (setting.noise, beta_text(setting.beta), setting.s, setting.t, setting.lam)
    names = [*DETECTOR, "seed", *SETTING]
    return dict(zip(names, (*detector_of(each), each.seed, *values), strict=True))


def describe_cell(cell: CellRecord) -> dict[str, Any]:
    """The table columns that identify a cell."""
    columns = {"id": cell.id, "model": cell.model, "size": cell.size, "seed": cell.seed}
    return columns | {"noise": cell.noise, "beta": beta_text(cell.beta)}
