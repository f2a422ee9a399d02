"""The plan stage: everything that can be checked without training, before Ray starts."""

import importlib.metadata
import platform
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from oodsweep.core.models.config import ModelRef
from oodsweep.core.models.files import fetch_weights
from oodsweep.core.models.loading import silence_libraries
from oodsweep.core.storage.manifest import Manifest, SplitRecord
from oodsweep.core.storage.store import Store
from oodsweep.sweeps.config.kind import kind_of
from oodsweep.sweeps.config.loading import resolved
from oodsweep.sweeps.config.study import Study
from oodsweep.sweeps.planning.audit import audit_splits, audit_warnings
from oodsweep.sweeps.planning.cells import Cell
from oodsweep.sweeps.planning.datasets import Datasets
from oodsweep.sweeps.planning.inputs import read_inputs
from oodsweep.sweeps.planning.scoring_check import check_scoring, scoring_plugins

_PACKAGES = ("oodsweep", "torch", "transformers", "ray", "optuna", "mlflow")


@dataclass(frozen=True)
class Plan:
    """A study that has passed every check, with its data, its models and its cells."""

    study: Study
    datasets: Datasets
    models: list[ModelRef]
    cells: list[Cell]
    unchecked: list[str]
    """What could not be fetched. Cells that need it are missing."""
    default_sampler: Literal["auto", "given"] = "auto"
    inputs: str = ""
    """The digest of the `Inputs` that it was made from."""

    def manifest(self, store: str) -> Manifest:
        """The manifest before any work. `store` is the store's URI, or its path in the folder."""
        study, datasets, kind = self.study, self.datasets, kind_of(self.study)
        splits = {
            name: SplitRecord(
                digest=rows.digest, rows=len(rows), labels=Counter(filter(None, rows.label or []))
            )
            for name, rows in datasets.splits.items()
        }
        versions = {name: _version(name) for name in _PACKAGES}
        audit = audit_splits(datasets.splits, self.cells)
        for name, record in audit.items():
            shared = {other: n for other, n in record.shared.items() if datasets.meet(name, other)}
            audit[name] = record.model_copy(update={"shared": shared})
        warnings = datasets.warnings + audit_warnings(audit, datasets.splits, self.cells)
        return Manifest(
            name=study.name,
            kind=study.kind,
            task=study.task,
            metric=kind.ranking_metric,
            scoring_plugins=scoring_plugins(study),
            axes=study.axes,
            target=study.target,
            store=store,
            splits=splits,
            spellings=datasets.spellings,
            columns=datasets.columns,
            by_position=datasets.by_position,
            audit=audit,
            pairings=datasets.pairings,
            cells=[cell.record for cell in self.cells if not cell.is_optional],
            default_sampler=self.default_sampler,
            notes=list(dict.fromkeys(datasets.notes)),
            warnings=list(dict.fromkeys(warnings)),
            study=resolved(study),
            versions={"python": platform.python_version()} | versions,
            **kind.manifest_fields(datasets.ood_dev),
        )

    def prepare(self, store: Store) -> None:
        """The prepare stage: put the data where workers find it."""
        subsamples = [rows for cell in self.cells for rows in cell.all_rows]
        distinct = {rows.digest: rows for rows in [*self.datasets.splits.values(), *subsamples]}
        for rows in distinct.values():
            store.write_examples(rows)


def make_plan(study: Study, *, partial: bool = False, stored: Manifest | None = None) -> Plan:
    """Read a study's data, resolve its models and expand it into cells.

    Args:
        study: What `load_study` returned.
        partial: Whether to go on without the data and models that cannot be fetched, and to
            download no weights. The command `plan` does so.
        stored: The manifest of the run that is being resumed, if any. Its splits and its
            default sampler are kept.

    Raises:
        InputError: For the first fault.
    """
    silence_libraries()
    inputs = read_inputs(study, stored)
    if inputs.unreachable and not partial:
        raise inputs.unreachable[0]
    for model in [] if partial else inputs.models.values():
        fetch_weights(model)  # First, so that the checks see them.
    check_scoring(inputs.study, inputs.datasets)
    return Plan(
        inputs.study,
        inputs.datasets,
        list(inputs.models.values()),
        inputs.cells(),
        list(dict.fromkeys(map(str, inputs.unreachable))),
        inputs.default_sampler,
        inputs.digest,
    )


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # A job can bring oodsweep's code with it.
        return "not installed"
