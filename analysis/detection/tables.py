"""The detection scores of each cell, for MLflow."""

from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.analysis.run import Run
from oodsweep.core.metrics.detection import auroc, far95


def cell_scores(run: Run) -> dict[str, dict[str, float]]:
    """For each done cell, `auroc/<detector>/<ood>` and `far95/...` of its selected settings.

    A cell has none when another noise placement or β was selected. The ensemble has no cell.
    """
    results = DetectionResults(run)
    scores: dict[str, dict[str, float]] = {cell.name: {} for cell in run.done}
    for each in results.selected:
        if each.cell is None:
            continue
        inside = each.scores(results.scorers, f"{each.id}/test")
        for ood, split in results.ood_sets(each.id).items():
            outside = each.scores(results.scorers, split)
            scores[each.cell][f"auroc/{each.detector}/{ood}"] = auroc(inside, outside)
            scores[each.cell][f"far95/{each.detector}/{ood}"] = far95(inside, outside)
    return scores
