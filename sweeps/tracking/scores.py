"""The test scores of finished cells, and of each setting of their detectors, as MLflow metrics."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING, Any

from oodsweep.analysis.run import Run
from oodsweep.core.calibration import Calibrated
from oodsweep.core.metrics.detection import auroc, far95
from oodsweep.core.schema import key_of
from oodsweep.core.storage.manifest import CellRecord, Manifest
from oodsweep.sweeps.tracking.entries import CURVES
from oodsweep.sweeps.tracking.names import safe_names

if TYPE_CHECKING:
    from oodsweep.analysis.scores import Scores

ID_TEST = "id_test"


@dataclass(frozen=True)
class SettingScores:
    """One setting of a detector, as its MLflow run shows it.

    Attributes:
        detector: The calibrated detector.
        scores: Its metrics, by name.
    """

    detector: Calibrated
    scores: dict[str, float]


@dataclass
class TestScores:
    """The metrics of finished cells, by their run's key, and those of detectors' settings."""

    cells: dict[str, dict[str, float]] = field(default_factory=dict)
    settings: list[SettingScores] = field(default_factory=list)


def ood_names(manifest: Manifest) -> dict[str, str]:
    """What stands for each OOD set in a metric's name."""
    taken = [ID_TEST, "seconds", *CURVES]
    return safe_names(dict.fromkeys(pairing.ood for pairing in manifest.pairings), taken)


def scores_of(run: Run, cells: Sequence[CellRecord]) -> TestScores:
    """The test scores of those of the cells that are done.

    Args:
        run: The run folder, which has their stored outputs.
        cells: The cells to score, each with all the others of its `contest`.
    """
    done = [cell for cell in cells if cell.state == "done"]
    if run.manifest.detection:
        return _of_detectors(run, done)
    from oodsweep.analysis.scores import scores_by_set

    found, names = TestScores(), ood_names(run.manifest)
    for cell in done:
        (_, on_id), *on_ood = scores_by_set(run, cell)
        found.cells[cell.name] = _on_set(run, ID_TEST, on_id)
        for test, scores in on_ood:
            found.cells[cell.name] |= _on_set(run, names[test.ood], scores)
    return found


def contest(run: Run, cell: CellRecord) -> object:
    """A key that is equal for rival cells: those among whose settings one is selected.

    Rivals have the same ID set, size and seed. Where classes are held out, the seed does not count.
    A cell without detectors has no rivals.
    """
    if not run.manifest.detection:
        return cell.name
    return cell.id, cell.size, None if cell.role or cell.unknown else cell.seed


def parent_key(detector: Calibrated) -> str:
    """The key of a setting's parent: its cell's, or for the ensemble that of a run of its own."""
    return detector.cell or f"ensemble#{key_of(detector.id, detector.size, detector.seed)}"


def setting_params(detector: Calibrated) -> dict[str, Any]:
    """What identifies a setting, named as in the report's `detection` table."""
    from oodsweep.analysis.detection.results import describe

    return {name: value for name, value in describe(detector).items() if value is not None}


def _on_set(run: Run, name: str, scores: "Scores") -> dict[str, float]:
    """The study's metric on a test set, under the set's name, then every metric and every group."""
    metrics, groups = safe_names(scores.metrics), safe_names(scores.groups)
    found = {name: scores.metrics[run.metric.name]}
    found |= {f"{name}/{metrics[metric]}": value for metric, value in scores.metrics.items()}
    for group, own in scores.groups.items():
        found[f"{name}/group/{groups[group]}"] = own.metrics[run.metric.name]
    return found


def _of_detectors(run: Run, cells: list[CellRecord]) -> TestScores:
    from oodsweep.analysis.detection.results import DetectionResults

    part = copy.copy(run)
    part.manifest = run.manifest.model_copy(update={"cells": cells})
    results, found, sets = DetectionResults(part), TestScores(), ood_names(run.manifest)
    detectors = safe_names({each.detector for each in results.calibrated})
    models = safe_names({each.model for each in results.calibrated})
    for each in results.calibrated:
        inside = each.scores(results.scorers, f"{each.id}/test")
        splits = results.ood_sets(each.id).items()
        outside = {sets[ood]: each.scores(results.scorers, split) for ood, split in splits}
        scores = {"threshold": each.threshold}
        scores |= {} if each.dev_auroc is None else {"dev_auroc": each.dev_auroc}
        for name, measure in {"auroc": auroc, "far95": far95}.items() if outside else []:
            by_set = {ood: measure(inside, theirs) for ood, theirs in outside.items()}
            scores[name] = fmean(by_set.values())
            scores |= {f"{name}/{ood}": value for ood, value in by_set.items()}
            if each.selected:
                of_parent = found.cells.setdefault(parent_key(each), {})
                prefix = f"{name}/{detectors[each.detector]}"
                of_parent |= {f"{prefix}/{ood}": value for ood, value in by_set.items()}
        for member in each.members:
            scores[f"weight/{models[member.model]}/{detectors[member.detector]}"] = member.weight
        found.settings.append(SettingScores(each, scores))
    return found
