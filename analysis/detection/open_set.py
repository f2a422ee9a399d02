"""Scores the detectors that also name a class, as classifiers that can reject a text."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from oodsweep.analysis.content import Plot, Section, Table
from oodsweep.analysis.detection import panels
from oodsweep.analysis.detection.frames import tidy_table, typed
from oodsweep.analysis.detection.mistakes import mistake_tables
from oodsweep.analysis.detection.results import DETECTOR, DetectionResults, describe
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.style import new_figure
from oodsweep.core.calibration import Calibrated
from oodsweep.core.metrics.classification import expected_calibration_error
from oodsweep.core.metrics.detection import auroc
from oodsweep.core.metrics.open_set import macro_f1
from oodsweep.core.storage.columns import take

KEYS = ["id", "ood", "model", "detector", "size", "seed"]
RATES = ["id_rejected", "unknown_accepted", "accepted_accuracy"]
MEASURES = ["accuracy", "open_f1", "auroc", *RATES, "calibration_error"]
_GRID = np.linspace(0, 50, 201)
"""Percentages of ID rows rejected."""


@dataclass(frozen=True)
class Outcomes:
    """What a classifier that rejects made of the ID test rows and of one set of unknown rows.

    Attributes:
        truth: The class of each ID row.
        prediction: The class that each ID row was given.
        probability: The probability of that class.
        scores: Each ID row's OOD score.
        unknown_prediction: The class that each unknown row was given.
        unknown_scores: Each unknown row's OOD score.
    """

    truth: np.ndarray
    prediction: np.ndarray
    probability: np.ndarray
    scores: np.ndarray
    unknown_prediction: np.ndarray
    unknown_scores: np.ndarray

    @property
    def right(self) -> np.ndarray:
        return self.prediction == self.truth

    def at(self, threshold: float) -> dict[str, float]:
        """Return the `MEASURES` in percent, when rows that score above `threshold` are rejected.

        `open_f1` is macro-F1 over the known classes and one more class for all unknown rows.
        """
        passed, slipped = self.scores <= threshold, self.unknown_scores <= threshold
        # No label is empty, so that stands for the open class.
        truth = np.r_[self.truth, [""] * len(slipped)].astype(str)
        said = np.where(np.r_[passed, slipped], np.r_[self.prediction, self.unknown_prediction], "")
        _, numbers = np.unique([truth, said.astype(str)], return_inverse=True)
        return {
            "accuracy": 100 * self.right.mean(),
            "open_f1": macro_f1(*numbers.reshape(2, -1)),
            "auroc": auroc(self.scores, self.unknown_scores),
            "id_rejected": 100 - 100 * passed.mean(),
            "unknown_accepted": 100 * slipped.mean(),
            "accepted_accuracy": 100 * self.right[passed].mean() if passed.any() else np.nan,
            "calibration_error": expected_calibration_error(self.probability, self.right),
        }

    def curves(self) -> np.ndarray:
        """Return two curves over `_GRID`, the percentages of ID rows rejected.

        The first is the percentage of unknown rows accepted, and the second is the accuracy among
        the accepted ID rows.
        """
        unknown = np.repeat([False, True], [len(self.scores), len(self.unknown_scores)])
        scores = np.r_[self.scores, self.unknown_scores]
        rejected, caught, thresholds = roc_curve(unknown, scores, drop_intermediate=False)
        places = np.searchsorted(100 * rejected, _GRID + 1e-9, "right") - 1
        order = np.argsort(self.scores)
        passed = np.searchsorted(self.scores[order], thresholds[places])
        return 100 * np.array([1 - caught[places], self.right[order].cumsum()[passed - 1] / passed])


def outcomes_of(results: DetectionResults, each: Calibrated) -> dict[str, Outcomes]:
    """Return a detector's outcomes by OOD set. It is empty if the detector names no class."""
    test, found = f"{each.id}/test", {}
    known = results.labels.predict(each, test)
    if known is None:
        return {}
    truth = results.labels.truth(each, test)
    rows = pd.notna(truth)
    inside = take(known | {"truth": truth, "scores": each.scores(results.scorers, test)}, rows)
    for ood, split in results.ood_sets(each.id).items():
        unknown = results.labels.predict(each, split)
        if rows.any() and unknown:
            found[ood] = Outcomes(
                unknown_prediction=unknown["prediction"],
                unknown_scores=each.scores(results.scorers, split),
                **inside,
            )
    return found


class OpenSet:
    """The open-set scores of all selected detectors, which the summary and a section both show.

    Attributes:
        tested: Each detector and OOD set, with the outcomes there.
        table: Their `MEASURES` at the study's threshold.
    """

    def __init__(self, results: DetectionResults) -> None:
        self.results = results
        self.tested = [
            (each, ood, outcomes)
            for each in results.selected
            for ood, outcomes in outcomes_of(results, each).items()
        ]
        rows = [describe(x) | {"ood": ood} | o.at(x.threshold) for x, ood, o in self.tested]
        self.table = typed(rows, [*KEYS, *MEASURES])

    def means(self, each: Calibrated) -> pd.Series | None:
        """Average a detector's measures over OOD sets and seeds. None if it names no class."""
        own = (self.table[DETECTOR] == pd.Series(describe(each))[DETECTOR]).all(axis=1)
        return self.table.loc[own, MEASURES].mean() if own.any() else None

    def section(self) -> Section:
        """Return the report's section, which is empty if no detector names a class."""
        if not self.tested:
            return Section("Classifying and rejecting")
        caption = (
            "accuracy is on ID test without rejection, and open_f1 is macro-F1 over the known "
            "classes and one open class, at the threshold."
        )
        items: list[Table | Plot] = [tidy_table("open_set", self.table, caption)]
        items += [self._plot(id_set) for id_set in self.table["id"].unique()]
        items += mistake_tables(self.results)
        text = "In percent. The unknown rows are those of the OOD sets, or of held-out classes."
        return Section("Classifying and rejecting", text, items)

    def _plot(self, id_set: str) -> Plot:
        """Draw what each detector catches and costs as its threshold moves."""
        results, figure = self.results, new_figure(4.8, 4.1, self.results.layout)
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 2])
        styles = panels.detector_styles(results)
        for row in results.in_order(id_set).to_dict("records"):
            seeds = results.seeds_of(row)
            means = self.means(seeds[0])
            if means is None:
                continue
            curves = np.mean([o.curves() for each, _, o in self.tested if each in seeds], axis=0)
            label = results.label(row["model"], row["detector"])
            for axes, curve, name in zip((top, bottom), curves, RATES[1:], strict=True):
                axes.plot(_GRID, curve, color=styles[label]["color"], linewidth=1.4)
                axes.plot(means["id_rejected"], means[name], ls="", label=label, **styles[label])
                axes.grid(True)
        top.set(ylabel="Unknown rows accepted (%)", ylim=(0, 100), title=f"ID {id_set}")
        bottom.set(ylabel="Accuracy among accepted ID (%)", xlabel="ID rows rejected (%)")
        bottom.set_xlim(0, _GRID[-1])
        legend_below(figure)
        caption = (
            "What each threshold costs and catches, as a mean over OOD sets and seeds. The marks "
            "are the study's threshold."
        )
        return Plot(f"open_set_{id_set}", figure, caption)
