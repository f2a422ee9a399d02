"""Writing the networks and statistics of an export, from the store."""

from pathlib import Path
from typing import Any

from oodsweep.analysis.run import Run
from oodsweep.core.calibration import Calibrated, StoredScores
from oodsweep.core.detectors.base import rebuild_scorer
from oodsweep.core.errors import InputError
from oodsweep.core.export.networks import save_network
from oodsweep.core.export.record import ExportedTerm, ExportRecord
from oodsweep.core.export.statistics import save_statistics
from oodsweep.core.manifest import CellRecord
from oodsweep.core.measurements import ModelState, Scoring
from oodsweep.core.model_config import ModelConfig
from oodsweep.core.scoring import fit_scorer


def write_model(run: Run, cell: CellRecord, folder: Path) -> ExportRecord:
    return ExportRecord(
        kind="qa" if run.manifest.task == "qa" else "classifier",
        pairs=run.examples(f"{cell.id}/dev").pair is not None,
        networks=[save_network(_network(run, cell, cell.weights), run.store, folder, ".")],
        **_columns(run, cell.id),
    )


def write_detector(run: Run, detector: Calibrated, folder: Path) -> ExportRecord:
    cells = {cell.name: cell for cell in run.done}
    stored = StoredScores(run.manifest, run.store)
    networks: list[ModelState] = []
    terms: list[ExportedTerm] = []
    influence = {}
    for place, term in enumerate(detector.terms):
        cell = cells[term.cell]
        if (definition := cell.definitions.get(term.scorer)) is None:
            raise _outdated(run)
        scorer = rebuild_scorer(definition.kind, definition.settings)
        network = None
        if scorer.spec is not None:
            network = _network(run, cell, None if scorer.pretrained else definition.weights)
            networks += [] if network in networks else [network]
            if scorer.spec.name == "reconstruction":
                spread = stored.read(term.key, f"{detector.id}/dev").std()
                influence[place] = term.weight / term.scale * spread
        try:
            fitted = fit_scorer(Scoring(network, scorer, "", definition.reference), run.store)
        except FileNotFoundError:
            raise _outdated(run) from None
        terms.append(
            ExportedTerm(
                kind=definition.kind,
                settings=definition.settings,
                version=scorer.version,
                network=networks.index(network) if network else None,
                statistics=save_statistics(fitted, folder, place),
                weight=term.weight,
                mean=term.mean,
                scale=term.scale,
            )
        )
    return ExportRecord(
        kind="detector",
        networks=[
            save_network(network, run.store, folder, f"networks/{place}")
            for place, network in enumerate(networks)
        ],
        terms=terms,
        threshold=detector.threshold,
        explained=max(influence, key=influence.__getitem__, default=None),
        **_columns(run, detector.id),
    )


def _network(run: Run, cell: CellRecord, weights: str | None) -> ModelState:
    if cell.config is None:
        raise _outdated(run)
    if weights and not run.store.exists(weights):
        raise InputError(
            f"The store no longer has the weights of {cell.title}. Run the study into a new "
            "folder, and export from that."
        )
    model = cell.config["model"] | {"source": cell.checkpoint}
    return ModelState(
        config=ModelConfig.model_validate(cell.config | {"model": model}), weights=weights
    )


def _columns(run: Run, id_set: str) -> dict[str, Any]:
    entry = run.manifest.study.get("data", {}).get(id_set, {})
    return {"text_columns": entry.get("text") or [], "pair_column": entry.get("pair")}


def _outdated(run: Run) -> InputError:
    return InputError(
        f"{run.folder} lacks what an export needs. Run the study again into the same folder, "
        "which reuses finished work, and then export."
    )
