"""Calibrates and scores a detection run once, for everything that shows its results."""

from collections.abc import Iterable
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from oodsweep.analysis.detection.frames import ID_TEST, at_defaults, over_seeds, typed
from oodsweep.analysis.layout import DEFAULT_LAYOUT, Layout
from oodsweep.analysis.run import Run
from oodsweep.analysis.tables import in_a_cell
from oodsweep.core.calibration import Calibrated, Setting, StoredScores, calibrate
from oodsweep.core.calibration.labelling import StoredLabels
from oodsweep.core.calibration.recommendation import Recommendation, recommend
from oodsweep.core.calibration.setting import AXES
from oodsweep.core.data.examples import Examples
from oodsweep.core.metrics import detection as metrics
from oodsweep.core.storage.columns import Columns, take
from oodsweep.core.storage.manifest import CellRecord, DetectionRecord, OutputRecord

DETECTOR = ["id", "model", "detector", "size"]
"""The columns that name a detector, over its seeds."""
METRICS = ["auroc", "far95", "frr95", "aupr_id", "aupr_ood", "auroc_equal_length"]
COLUMNS = ["id", "ood", "model", "detector", "size", "seed", *AXES, "auroc", "far95", "selected"]
COLUMNS += [*METRICS[2:], "dev_auroc"]
_TAKEN = {*COLUMNS, "set", "seeds", "loss", "weight", "chosen_by"} - set(AXES)


class DetectionResults:
    """A detection run's detectors and test scores. The report, exports and MLflow all read it.

    Everything is computed on first use, and from the rows that count alone.

    Args:
        run: A detection run, which may be unfinished.
        layout: The user's choices for the figures and the LaTeX tables.

    Attributes:
        study: The study's settings for detection, such as `acceptance`.
        scorers: The stored scores, which `Calibrated.scores` takes.
        labels: Names the class of a row, for the detectors that can.
    """

    def __init__(self, run: Run, layout: Layout = DEFAULT_LAYOUT) -> None:
        self.run, self.layout = run, layout
        self.study = run.manifest.detection or DetectionRecord()
        self.scorers = StoredScores(run.manifest, run.store)
        self.labels = StoredLabels(run.manifest, run.store)
        self._cells = {cell.name: cell for cell in run.manifest.cells}
        self._words: dict[str, np.ndarray] = {}

    @cached_property
    def calibrated(self) -> list[Calibrated]:
        """Every setting of every detector, for each seed."""
        everything = calibrate(self.run.manifest, self.run.store)
        return sorted(everything, key=lambda each: (*detector_of(each), each.seed))

    @cached_property
    def selected(self) -> list[Calibrated]:
        """The one chosen setting of each detector, for each seed."""
        return [each for each in self.calibrated if each.selected]

    @cached_property
    def recommended(self) -> dict[str, Recommendation]:
        """The detector to use for each ID set, chosen without test data."""
        return {
            id_set: recommend(self.run.manifest, self.scorers, self.labels, list(rivals))
            for id_set, rivals in groupby(self.selected, lambda each: each.id)
        }

    def draws_classes(self, id_set: str) -> bool:
        """Say whether each seed of an ID set draws classes to play the unknown."""
        return any(cell.role and cell.id == id_set for cell in self._cells.values())

    def final(self, each: Calibrated) -> Calibrated | None:
        """Return the same detector as fitted on all classes, which is the one to export.

        That is the detector itself if no classes are drawn, and None if its cell is unfinished.
        """
        if not self.draws_classes(each.id):
            return each
        finals = (x for x in self.finals if x.selected and detector_of(x) == detector_of(each))
        return next((x for x in finals if _parts(x) == _parts(each)), None)

    @cached_property
    def finals(self) -> list[Calibrated]:
        """Every setting of every detector on all classes, where classes are drawn."""
        return calibrate(self.run.manifest, self.run.store, "final")

    @cached_property
    def options(self) -> list[str]:
        """The columns of the swept options, other than those that every table has."""
        names = (name for each in self.calibrated for name in setting_columns(each.setting))
        return [name for name in dict.fromkeys(names) if name not in AXES]

    def cell_of(self, each: Calibrated) -> CellRecord:
        """Return one of the cells that a detector reads. They all have the same rows."""
        return self._cells[each.terms[0].cell]

    def examples(self, each: Calibrated, split: str) -> Examples:
        """Return the rows that `each.scores` are of. With drawn classes, they vary by seed."""
        return self.run.scored.examples(each.id, split, self.cell_of(each))

    def words(self, each: Calibrated, split: str) -> np.ndarray:
        """Return the length in words of each of those rows."""
        examples = self.examples(each, split)
        if examples.digest not in self._words:
            self._words[examples.digest] = metrics.word_counts(examples.joined())
        return self._words[examples.digest]

    def columns(self, cell: CellRecord, output: OutputRecord) -> Columns:
        """Return a stored output for the rows that count, with their numbers as `row`."""
        rows = self.run.scored.numbers(cell.id, output.data, cell)
        return take(self.run.store.read_columns(output.file), rows) | {"row": rows}

    def labelled(self, each: Calibrated, split: str) -> Columns | None:
        """Return each row's `label`, as the user spells it, and `probability`, if there is one."""
        found = self.labels.predict(each, split)
        if found is None:
            return None
        labels = np.array([self.spelt(each.id, x) for x in found["prediction"]], dtype=object)
        return {"label": labels, "probability": found["probability"]}

    def spelt(self, id_set: str, label: str) -> str:
        """Return a class's name as the ID set's own files write it."""
        return self.run.manifest.spellings.get(id_set, {}).get(label, label)

    def ood_sets(self, id_set: str) -> dict[str, str]:
        """The split of each set that an ID set is tested against, in the study's order."""
        return {each.ood: each.data for each in self.run.manifest.pairings if each.id == id_set}

    def test_sets(self, id_set: str) -> dict[str, str]:
        """Return the split of ID test, and then of each OOD set, by name."""
        return {ID_TEST: f"{id_set}/test", **self.ood_sets(id_set)}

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
                        inside, outside, self.words(each, test), self.words(each, split)
                    ),
                    "dev_auroc": each.dev_auroc,
                }
                rows.append(describe(each) | row)
        scores = dict.fromkeys([*METRICS, "dev_auroc"], "float64")
        return typed(rows, [*COLUMNS, *self.options]).astype(scores | {"selected": "bool"})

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

    def in_order(self, id_set: str) -> pd.DataFrame:
        """Return an ID set's rows of `largest`: those of the layout's order, and then the rest."""
        rows = self.largest[self.largest["id"] == id_set]
        places = list(map(self.place, rows["model"], rows["detector"]))
        return rows.iloc[np.argsort(places, kind="stable")]

    def place(self, model: str, detector: str) -> int:
        """Return a detector's place in the layout's order, which has its label or its name."""
        return self.layout.place(self.label(model, detector), detector)

    def seeds_of(self, row: Any) -> list[Calibrated]:
        """Return the selected settings behind a row of `ranking`, the lowest seed first."""
        key = tuple(row[column] for column in DETECTOR)
        return [each for each in self.selected if detector_of(each) == key]

    def label(self, model: str, detector: str) -> str:
        """A detector's name, with its model where the study has it for several."""
        models = {each.model for each in self.selected if each.detector == detector}
        return f"{detector} ({model})" if len(models) > 1 else detector

    @cached_property
    def cells(self) -> list[CellRecord]:
        """The tested cells that the paper's analyses show: one for each noise and β.

        Any other swept option is at its first value, and of several diffusion methods the first
        stands for all.
        """
        firsts: dict[tuple[Any, ...], CellRecord] = {}
        for cell in (cell for cell in self.run.done if cell.role is None):
            diffuses = any(output.name == "reconstruction" for output in cell.outputs)
            firsts.setdefault((*describe_cell(cell).values(), diffuses or cell.method), cell)
        return list(firsts.values())

    def default_cells(self, specs: Iterable[str]) -> list[CellRecord]:
        """Return each model's cells that have these passes, at its largest size and defaults."""
        wanted = set(specs)
        cells = [cell for cell in self.cells if wanted & {out.name for out in cell.outputs}]
        if not cells:
            return []
        frame = pd.DataFrame([describe_cell(cell) | {"method": cell.method} for cell in cells])
        frame = at_defaults(frame, "size", "noise", "beta", by=["id", "model", "method"])
        return [cells[row] for row in frame.sort_values(["id", "model", "method", "seed"]).index]


def detector_of(each: Calibrated) -> tuple[str, str, str, int]:
    """Return the values of `DETECTOR`, which all seeds and settings of a detector share."""
    return (each.id, each.model, each.detector, each.size)


def describe(each: Calibrated) -> dict[str, Any]:
    """The table columns that identify a setting."""
    named = dict(zip(DETECTOR, detector_of(each), strict=True))
    return named | {"seed": each.seed} | setting_columns(each.setting)


def setting_columns(setting: Setting) -> dict[str, Any]:
    """Turn a setting into columns. An option named like another column gets `option_` in front."""
    own = {f"option_{x}" if x in _TAKEN else x: in_a_cell(value) for x, value in setting.items()}
    return dict.fromkeys(AXES) | own


def describe_cell(cell: CellRecord) -> dict[str, Any]:
    """The table columns that identify a cell. A `beta` that is no schedule is left out."""
    columns = {"id": cell.id, "model": cell.model, "size": cell.size, "seed": cell.seed}
    noise, beta = cell.options.get("noise"), cell.options.get("beta")
    return columns | {"noise": noise, "beta": in_a_cell(beta) if isinstance(beta, list) else None}


def _parts(each: Calibrated) -> tuple[Any, ...]:
    """Return what must be equal for two fits to be the same detector: settings and members."""
    return each.setting, [(x.model, x.detector, x.setting) for x in each.members]
