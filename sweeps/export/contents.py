"""Writing the networks and statistics of an export, from the store."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.analysis.run import Run
from oodsweep.core.calibration import Calibrated
from oodsweep.core.data.diagnostics import ReadColumns
from oodsweep.core.data.examples import Examples
from oodsweep.core.data.labels import class_names
from oodsweep.core.data.words import split_words
from oodsweep.core.detectors.base import rebuild_scorer
from oodsweep.core.errors import InputError
from oodsweep.core.export.networks import EXAMPLES, OWN_WEIGHTS, save_network
from oodsweep.core.export.record import ExportedLabeller, ExportedTerm, ExportRecord
from oodsweep.core.export.statistics import load_statistics, save_calibration, save_statistics
from oodsweep.core.export.traffic import text_digests
from oodsweep.core.jobs.measurements import ModelState, Scoring
from oodsweep.core.jobs.scoring import fit_scorer
from oodsweep.core.methods import method_of
from oodsweep.core.models.config import ModelConfig
from oodsweep.core.models.files import resolve_model
from oodsweep.core.storage.manifest import CellRecord
from oodsweep.sweeps.export.card import guarantee_of

_PIPELINES = {"ForSequenceClassification": "text-classification", "ForTokenClassification": "ner"}
"""By the ending of an architecture's name, the task of `transformers.pipeline` that runs it."""


def write_model(run: Run, cell: CellRecord, folder: Path) -> ExportRecord:
    """Save the winner of an efficiency study's cell into `folder`, and return the export's
    record."""
    classes = (cell.config or {}).get("classes", ()) if run.task.has_classes else ()
    return ExportRecord(
        kind="classifier" if run.task.name == "classification" else run.task.name,
        pairs=run.examples(f"{cell.id}/dev").pair is not None,
        networks=[save_network(_network(run, cell, cell.weights), run.store, folder, ".")],
        labels=_spelt(run, cell.id, classes),
        **_training_data(run, cell, folder),
    )


def head_facts(record: ExportRecord, folder: Path) -> dict[str, Any]:
    """For the card of a written model: the pipeline that runs it, or else the head that it adds."""
    config = record.networks[0].config
    if config.get("plugin") or config.get("task_plugin"):
        return {}
    [architecture] = json.loads((folder / "config.json").read_bytes())["architectures"]
    for ending, pipeline in _PIPELINES.items():
        if architecture.endswith(ending):
            return {"pipeline": pipeline}
    own = load_file(folder / OWN_WEIGHTS) if (folder / OWN_WEIGHTS).exists() else {}
    if not any(name.startswith("own.head.") for name in own):
        return {}
    return {"own_head": "linear" if "own.head.weight" in own and not record.pairs else "other"}


def write_detector(results: DetectionResults, detector: Calibrated, folder: Path) -> ExportRecord:
    """Save a detector into `folder`, and return the export's record.

    Its scorers are fitted again from stored outputs. Terms that read one network share its copy.
    """
    run, stored, dev = results.run, results.scorers, f"{detector.id}/dev"
    cells = {cell.name: cell for cell in run.done}
    networks: list[ModelState] = []
    terms: list[ExportedTerm] = []
    influence = {}
    for place, term in enumerate(detector.terms):
        cell = cells[term.cell]
        definition = cell.definitions.get(term.scorer)
        if definition is None:
            raise _outdated(run)
        scorer = rebuild_scorer(definition.kind, definition.settings)
        network = None
        if scorer.spec is not None:
            network = _network(run, cell, None if scorer.pretrained else definition.weights)
            if network not in networks:
                networks.append(network)
            if scorer.spec.name == "reconstruction":
                spread = stored.read(term.key, dev).std()
                influence[place] = term.weight / term.scale * spread
        scoring = Scoring(network, scorer, "", definition.reference, unknown=definition.unknown)
        try:
            fitted = fit_scorer(scoring, run.store)
        except FileNotFoundError:
            raise _outdated(run) from None
        terms.append(
            ExportedTerm(
                **definition.model_dump(include={"kind", "settings"}),
                version=scorer.version,
                network=networks.index(network) if network else None,
                statistics=save_statistics(fitted, folder, place),
                weight=term.weight,
                mean=term.mean,
                scale=term.scale,
            )
        )
    scores = detector.scores(stored, dev)
    return ExportRecord(
        kind="detector",
        networks=[
            save_network(network, run.store, folder, f"networks/{place}")
            for place, network in enumerate(networks)
        ],
        terms=terms,
        threshold=detector.threshold,
        calibration=save_calibration(scores, guarantee_of(results, detector), folder),
        explained=max(influence, key=influence.__getitem__, default=None),
        **_training_data(run, results.cell_of(detector), folder),
        **_labelling(results, detector, folder),
    )


def _labelling(results: DetectionResults, detector: Calibrated, folder: Path) -> dict[str, Any]:
    """Save what names the detector's classes, and return the record's fields for it, if any."""
    found = results.labels.labeller(detector)
    if found is None:
        return {}
    term, labeller = found
    exported = ExportedLabeller(
        term=detector.terms.index(term),
        head=save_statistics(labeller.head, folder, "head"),
        temperature=labeller.temperature,
    )
    return {"labeller": exported, "labels": _spelt(results.run, detector.id, labeller.classes)}


def _spelt(run: Run, id_set: str, classes: Sequence[str]) -> list[str]:
    """The classes as the user's files write them."""
    return [run.manifest.spellings.get(id_set, {}).get(name, name) for name in classes]


def _network(run: Run, cell: CellRecord, weights: str | None) -> ModelState:
    """What it takes to build a cell's model with the given stored weights, or pretrained ones."""
    if cell.config is None:
        raise _outdated(run)
    if weights and not run.store.exists(weights):
        raise InputError(
            f"The store no longer has the weights of {cell.title}. Run the study again, which "
            "trains it anew, and then export."
        )
    model = cell.config["model"] | {"source": cell.checkpoint}
    if model.get("base"):  # A record holds no paths, so an adapter is asked where its base is.
        base = resolve_model(cell.checkpoint or "", cell.revision).base
        model["base"] = base and model["base"] | {"source": base.source}
    config = ModelConfig.model_validate(cell.config | {"model": model})
    method = method_of(config)
    train = Path(cell.files[0]).name.partition(".")[0]  # The digest of the cell's own sample.
    examples = train if method.learns and not method.trains else None
    return ModelState(config=config, weights=weights, examples=examples)


def _training_data(run: Run, cell: CellRecord, folder: Path) -> dict[str, Any]:
    """The record's fields for reading a file as training did, and for knowing its rows."""
    columns = run.manifest.columns.get(cell.id, ReadColumns(text=[]))
    learnt = _learnt_examples(run, cell)
    digests = np.unique(np.concatenate([text_digests(examples) for examples in learnt]))
    names = class_names(learnt[0])
    classes = dict(zip(names, _spelt(run, cell.id, names), strict=True))
    entry = next((x.source for x in run.manifest.pairings if x.id == cell.id and x.source), cell.id)
    renames = run.manifest.study.get("data", {}).get(entry, {}).get("labels") or {}
    old_names = {old: classes[new] for old, new in renames.items() if new in classes}
    if run.task.has_labels:
        old_names = renames
    return {
        "text_columns": columns.text,
        "pair_column": columns.pair,
        "label_column": columns.label,
        "classes": {spelling: spelling for spelling in classes.values()} | classes | old_names,
        "learnt": save_statistics({"digests": digests}, folder, "learnt"),
    }


def _learnt_examples(run: Run, cell: CellRecord) -> list[Examples]:
    """The training rows that a cell could draw on, its dev rows, and any rows of no class."""
    digests = [run.manifest.split(f"{cell.id}/{part}", cell).digest for part in ("train", "dev")]
    cells = (other for other in run.done if other.id == cell.id)
    digests += {x.unknown for other in cells for x in other.definitions.values() if x.unknown}
    return list(map(run.store.read_examples, digests))


def holder_of_texts(run: Run, cell: CellRecord, record: ExportRecord, folder: Path) -> str | None:
    """Name the part of a written export that holds training texts, if any does."""
    for network in record.networks:
        if (folder / network.folder / EXAMPLES).exists():
            return f"the method '{network.config['method']}', which reads them before every text"
    # A word that happens to be a whole text, as in a scorer's vocabulary, is not that text.
    learnt = _learnt_examples(run, cell)
    texts = {text for examples in learnt for text in examples.text if len(split_words(text)) > 1}
    for term in record.terms:
        for values in load_statistics(term.statistics, folder).values():
            if values.dtype == object and not texts.isdisjoint(map(str, values)):
                return f"the scorer '{term.kind}', which keeps them from `fit`"
    return None


def _outdated(run: Run) -> InputError:
    """The error for a run folder whose manifest or store lacks something."""
    return InputError(
        f"{run.folder} lacks what an export needs. Run the study again into the same folder, "
        "which reuses finished work, and then export."
    )
