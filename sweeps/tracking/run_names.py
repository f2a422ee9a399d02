"""Names of MLflow runs, which leave out whatever is the same throughout the study.

MLflow cuts a long name at its end, so rows with a long common beginning would look alike.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from oodsweep.core.calibration import Calibrated
from oodsweep.core.calibration.setting import setting_of
from oodsweep.core.plugins.options import value_text
from oodsweep.core.storage.manifest import CellRecord, Manifest, TrialRecord

_NO_MODEL = {"none", "all"}
"""What stands in place of the model of a baseline, and of the ensemble."""


class RunNames:
    """Names the runs of one study, such as `bert-tiny n=128 trial 2` or `diffusion t=700 n=100`."""

    def __init__(self, manifest: Manifest) -> None:
        cells = manifest.cells
        self._ids = {cell.id for cell in cells}
        self._models = {cell.model for cell in cells} - _NO_MODEL
        self._seeds = {cell.seed for cell in cells}
        # The values that each option takes, by the series or detector that has it.
        self._values: dict[tuple[str, str], set[str]] = defaultdict(set)
        for cell in cells:
            owners = [(each.detector, setting_of(cell, each)) for each in cell.variants]
            for owner, options in [(f"series {cell.series}", cell.options), *owners]:
                for name, value in options.items():
                    self._values[owner, name].add(value_text(value))

    def of_cell(self, cell: CellRecord) -> str:
        name = self._name(cell, [cell.series, *self._varied(f"series {cell.series}", cell.options)])
        number = "" if cell.fold is None else f" {cell.fold}"
        return f"{name} ({cell.role}{number})" if cell.role else name

    def of_trial(self, cell: CellRecord, trial: TrialRecord) -> str:
        return f"{self.of_cell(cell)} trial {trial.number}"

    def of_setting(self, detector: Calibrated) -> str:
        words = [detector.detector]
        if len(self._models) > 1 and detector.model not in _NO_MODEL:
            words.append(detector.model)
        return self._name(detector, words + self._varied(detector.detector, detector.setting))

    def of_ensembles_parent(self, ensemble: Calibrated) -> str:
        return self._name(ensemble, ["all models"])

    def _varied(self, owner: str, options: Mapping[str, Any]) -> list[str]:
        varied = [name for name in options if len(self._values[owner, name]) > 1]
        return [f"{name}={value_text(options[name])}" for name in varied]

    def _name(self, work: CellRecord | Calibrated, words: list[str]) -> str:
        id_set = [work.id] if len(self._ids) > 1 else []
        seed = [f"seed={work.seed}"] if len(self._seeds) > 1 else []
        return " ".join([*id_set, *words, f"n={work.size}", *seed])
