"""What the MLflow run of a cell, of a trial and of a detector's setting should hold."""

import time
from collections.abc import Mapping
from typing import Any

from oodsweep.analysis.run import Run
from oodsweep.core.calibration import Calibrated
from oodsweep.core.calibration.stored_scores import ood_dev_split
from oodsweep.core.jobs.trials import TrialResult
from oodsweep.core.schema import key_of
from oodsweep.core.storage.live_curve import Curve
from oodsweep.core.storage.manifest import CellRecord, Manifest, TrialRecord
from oodsweep.core.storage.store import examples_file
from oodsweep.sweeps.tracking.entries import KEY_TAG, NAME_TAG, Entry, Input
from oodsweep.sweeps.tracking.scores import SettingScores, parent_key, setting_params

PARENT_TAG = "mlflow.parentRunId"
REPORT_KEY = "report"
"""The key of the run that has the report's files."""

_STATUS = {"complete": "FINISHED", "done": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_CELL_PARAMS = {"id", "model", "revision", "parameters", "method", "size", "shots", "seed", "role"}
_LONGEST_NAME, _LONGEST_TEXT = 250, 5000


def trial_key(cell: CellRecord, trial: TrialRecord) -> str:
    """The key of a trial's run. A trial that is chosen anew under the same number gets another."""
    return f"{cell.name}#{trial.number}-{trial.key[:8]}"


def setting_key(detector: Calibrated) -> str:
    """The key of the run of a detector's setting."""
    return f"{detector.cell or detector.detector}#setting-{key_of(setting_params(detector))}"


def trial_entry(
    manifest: Manifest, cell: CellRecord, trial: TrialRecord, work: TrialResult | Curve
) -> Entry:
    """A trial's run. `work` is its result, or its losses so far if it is still running."""
    entry = _entry(trial_key(cell, trial), "trial", trial.state)
    entry.started = _milliseconds(work.started)
    entry.tags |= _texts({"state": trial.state, "error": trial.error or ""})
    entry.tags |= _texts(trial.model_dump(include={"device", "precision", "layout"}))
    entry.params = _texts(_cell_params(cell) | cell.settings | trial.params)
    entry.curves = {"train_loss": work.losses}
    entry.inputs = inputs_of(manifest, cell, tested=False)
    if isinstance(work, TrialResult):
        entry.ended = _milliseconds(work.started + work.seconds)
        entry.scores = {"seconds": work.seconds}
        final = {} if work.dev_score is None else {work.steps: work.dev_score}
        entry.curves["dev_score"] = work.checks | final
    return entry


def cell_entry(run: Run, cell: CellRecord, trials: list[Entry], scores: dict[str, float]) -> Entry:
    """A cell's run, with its winner's parameters and the test `scores`.

    It lasts from its first trial's start to its last trial's end. A cell that trains nothing is
    dated by the files of its stored scores.
    """
    entry = _entry(cell.name, "cell", cell.state)
    times = [at for trial in trials for at in (trial.started, trial.ended) if at]
    files = [file for by_split in cell.scorers.values() for file in by_split.values()]
    if files and not times:
        times = [_milliseconds(run.store.modified(file)) for file in (files[0], files[-1])]
    entry.started = min(times, default=entry.started)
    entry.ended = None if entry.status == "RUNNING" else max(times, default=entry.started)
    entry.tags |= _texts({"error": cell.error or ""})
    entry.params, entry.scores = _texts(_cell_params(cell)), dict(scores)
    entry.inputs = inputs_of(run.manifest, cell, tested=cell.state == "done")
    best = cell.best
    if best:
        if best.dev_score is not None:
            entry.scores["dev_score"] = best.dev_score
        for name, value in best.params.items():
            if isinstance(value, int | float):
                entry.scores[f"best/{name}"] = float(value)
            else:
                entry.tags |= _texts({f"best/{name}": value})
    return entry


def setting_entry(setting: SettingScores, cell: CellRecord, used: list[Entry]) -> Entry:
    """The run of one setting of a detector.

    Args:
        setting: The setting, with its scores.
        cell: The first of the cells whose model it uses.
        used: The runs of all those cells. Only an ensemble has more than one.
    """
    params = setting_params(setting.detector)
    entry = _entry(setting_key(setting.detector), "setting", "done")
    entry.started = min(each.started for each in used)
    entry.ended = max(each.ended or each.started for each in used)
    entry.tags["selected"] = str(setting.detector.selected).lower()
    if setting.detector.cell:
        params = params | {"parameters": cell.parameters}
        beta = cell.options.get("beta")
        if isinstance(beta, list | tuple):  # A plot's axis needs a number.
            params["beta_end"] = beta[-1]
    else:
        members = (member for member in setting.detector.members if member.weight)
        entry.tags |= _texts({"members": "; ".join(f"{m.model} {m.detector}" for m in members)})
    entry.params, entry.scores = _texts(params), setting.scores
    return entry


def ensembles_parent(ensemble: Calibrated, child: Entry, scores: dict[str, float]) -> Entry:
    """The run that stands in place of the ensemble's cell, since it uses the models of several."""
    entry = _entry(parent_key(ensemble), "ensemble", "done")
    entry.started, entry.ended, entry.inputs = child.started, child.ended, child.inputs
    entry.params = _texts({"id": ensemble.id, "size": ensemble.size, "seed": ensemble.seed})
    entry.scores = scores
    return entry


def named(entry: Entry, name: str) -> Entry:
    """The entry, with this name."""
    entry.name = entry.tags[NAME_TAG] = name[:_LONGEST_NAME]
    return entry


def report_entry() -> Entry:
    """The run that has the report, the study file, the tables and the figures."""
    entry = _entry(REPORT_KEY, "report", "done")
    entry.ended = entry.started
    return entry


def inputs_of(manifest: Manifest, cell: CellRecord, *, tested: bool) -> list[Input]:
    """The data sets that a cell used, with its test sets if it was `tested`.

    They are whole splits: the parameter `size` says how many training examples were drawn.
    """
    contexts = {f"{cell.id}/train": "training", f"{cell.id}/dev": "validation"}
    if tested:
        oods = [pairing.data for pairing in manifest.pairings if pairing.id == cell.id]
        contexts |= dict.fromkeys([] if cell.role else [f"{cell.id}/test", *oods], "testing")
        contexts |= dict.fromkeys(filter(None, [ood_dev_split(manifest, cell.id)]), "validation")
    inputs = []
    for name, context in contexts.items():
        if name in manifest.splits or name in cell.splits:
            split = manifest.split(name, cell)
            source = f"{manifest.store}/{examples_file(split.digest)}"
            inputs.append(Input(name, split.digest, source, split.rows, context))
    return inputs


def _entry(key: str, level: str, state: str) -> Entry:
    tags = {KEY_TAG: key, "level": level, "current": "true", "winner": "false"}
    status = _STATUS.get(state, "RUNNING")
    return Entry(level, status, _milliseconds(time.time()), None, tags)


def _cell_params(cell: CellRecord) -> dict[str, Any]:
    options = {name: tuple(v) if isinstance(v, list) else v for name, v in cell.options.items()}
    return options | cell.model_dump(include=_CELL_PARAMS)


def _texts(values: Mapping[str, object]) -> dict[str, str]:
    """The values as MLflow stores them: as text of a limited length, and without those of None."""
    return {name: str(v)[:_LONGEST_TEXT] for name, v in values.items() if v is not None}


def _milliseconds(seconds: float) -> int:
    return int(1000 * seconds)
