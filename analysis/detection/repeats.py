"""Scores with the test rows that repeat training or dev text, beside the scores without them."""

from collections.abc import Iterator

import pandas as pd

from oodsweep.analysis.detection.findings import name_of
from oodsweep.analysis.detection.results import DETECTOR, DetectionResults, detector_of
from oodsweep.analysis.scale import PERCENT
from oodsweep.core.metrics.detection import auroc, far95

_VALUES = ["id_repeated", "ood_repeated", "auroc", "auroc_with_repeats"]
_VALUES += ["far95", "far95_with_repeats"]


def repeats_table(results: DetectionResults) -> pd.DataFrame:
    """Return both scores of each selected detector, on the OOD sets where they may differ.

    `id_repeated` and `ood_repeated` are the numbers of rows that do not count. All values are
    means over seeds, which have different rows where classes are drawn.
    """
    rows = []
    for detector in results.selected:
        counted, whole = {}, {}
        test, ood_sets = f"{detector.id}/test", results.ood_sets(detector.id)
        for split in (test, *ood_sets.values()):
            counted[split] = detector.scores(results.scorers, split)
            raw = {term.key: results.scorers.read_all(term.key, split) for term in detector.terms}
            whole[split] = detector.combine(raw)
        for ood, split in ood_sets.items():
            repeated = [len(whole[name]) - len(counted[name]) for name in (test, split)]
            if any(repeated):
                scores = [
                    metric(by_split[test], by_split[split])
                    for metric in (auroc, far95)
                    for by_split in (counted, whole)
                ]
                rows.append([*detector_of(detector), ood, *repeated, *scores])
    frame = pd.DataFrame(rows, columns=[*DETECTOR, "ood", *_VALUES])
    means = frame.groupby([*DETECTOR, "ood"], as_index=False, sort=False).mean()
    means[_VALUES[:2]] = means[_VALUES[:2]].astype(float).round().astype(int)
    return means


def repeat_findings(results: DetectionResults, table: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence for each ID set of `repeats_table`, about its recommended detector."""
    for key, rows in table.groupby(DETECTOR):
        if key == detector_of(results.recommended[key[0]].detector):
            yield (
                f"With {key[0]} as ID, scores leave out the test rows whose text is in its "
                f"training or dev data: {rows['id_repeated'].max():,} of ID test and "
                f"{rows['ood_repeated'].sum():,} of the OOD sets. With them, the mean AUROC of "
                f"{name_of(results, rows.iloc[0])} on the sets concerned is "
                f"{PERCENT.show(rows['auroc_with_repeats'].mean())} in place of "
                f"{PERCENT.show(rows['auroc'].mean())}."
            )
