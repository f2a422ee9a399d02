"""Sets the detectors side by side (Wang et al. 2023, Tables 6 and 8), with their uncertainty."""

from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from oodsweep.analysis.content import Plot, Section, Table
from oodsweep.analysis.detection.frames import spread_text, tidy_table
from oodsweep.analysis.detection.panels import set_styles
from oodsweep.analysis.detection.results import DETECTOR, DetectionResults
from oodsweep.analysis.detection.uncertainty import CLOSE, MEAN, RESAMPLES, Uncertainty
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.style import make_room_for_rows, name_rows, new_figure


def comparison_section(results: DetectionResults, uncertainty: Uncertainty) -> Section:
    """Tabulate and draw the test scores of each detector's selected setting."""
    intervals = uncertainty.intervals
    items: list[Table | Plot] = [
        Table(
            "detectors",
            _wide(results, ["auroc", "far95"], mean=True),
            "AUROC / FAR95 of the selected settings: the mean over seeds, ± the standard "
            "deviation where there are several.",
        ),
        *(_dot_plot(results, id_set, intervals) for id_set in results.ranking["id"].unique()),
        tidy_table(
            "auroc_intervals",
            intervals,
            f"95% percentile intervals of the mean AUROC over seeds, from {RESAMPLES:,} resamples "
            "of the test texts. They leave out the variation between seeds.",
        ),
        *_differences(uncertainty),
        Table(
            "equal_length",
            _wide(results, ["auroc_equal_length"], mean=False),
            "AUROC among pairs of an ID and an OOD text with the same number of words, where "
            "length alone scores 50. Empty where no such pair exists.",
        ),
        tidy_table(
            "equal_length_pairs",
            _matched(results),
            "The texts and pairs behind the AUROC among equal lengths. Few texts make it noisy.",
        ),
        Table(
            "detection_summary",
            results.by_set,
            "Every metric of the selected settings: mean and standard deviation over seeds.",
            shown=False,
        ),
    ]
    text = (
        "Scores are in percent. AUROC is 50 by chance and 100 at best. FAR95 is the share of OOD "
        "text accepted when 95% of the ID test set is, so lower is better."
    )
    return Section("Detectors", text, items)


def _differences(uncertainty: Uncertainty) -> list[Table]:
    caption = (
        "Each detector's mean AUROC minus each lower one's, with a paired 95% interval over the "
        "test texts and, where there are several, the seeds. It is a tie if the interval includes "
        f"0 and lies within {CLOSE:g} points of it."
    )
    frame = uncertainty.differences
    table = tidy_table("detector_differences", frame, caption)
    first = ("id", "size", "detector", "other_detector", "difference", "low", "high", "verdict")
    return [replace(table, leading=first)] if len(frame) else []


def _wide(results: DetectionResults, metrics: list[str], mean: bool) -> pd.DataFrame:
    """Make a table with a row for each detector, the best first, and a column for each OOD set.

    Args:
        results: The run's results.
        metrics: The metrics that each cell shows, between slashes.
        mean: Whether to add a column for the mean over the OOD sets.
    """

    def text(row: dict[str, Any]) -> str:
        return " / ".join(spread_text(row[name], row[f"{name}_sd"]) for name in metrics)

    leading, name_of = [*DETECTOR, "seeds"], itemgetter(*DETECTOR)
    rows = {
        name_of(row): {key: row[key] for key in leading} | ({"mean": text(row)} if mean else {})
        for row in results.ranking.to_dict("records")
    }
    for row in results.by_set.to_dict("records"):
        name = f"{row['ood']} (OOD)" if row["ood"] in [*leading, "mean"] else row["ood"]
        rows[name_of(row)][name] = text(row)
    return pd.DataFrame(rows.values()).fillna("")


def _matched(results: DetectionResults) -> pd.DataFrame:
    """Count the texts and pairs of equal length. Where classes are drawn, the lowest seed's."""
    rows = []
    for first in results.ranking.drop_duplicates("id").to_dict("records"):
        each = results.seeds_of(first)[0]
        inside = pd.Series(results.words(each, f"{each.id}/test")).value_counts()
        for ood, split in results.ood_sets(each.id).items():
            outside = pd.Series(results.words(each, split)).value_counts()
            ours, theirs = inside.align(outside, "inner")
            rows.append((each.id, ood, ours.sum(), theirs.sum(), (ours * theirs).sum()))
    return pd.DataFrame(rows, columns=["id", "ood", "id_texts", "ood_texts", "pairs"])


def _dot_plot(results: DetectionResults, id_set: str, intervals: pd.DataFrame) -> Plot:
    """Draw each detector's AUROC on each OOD set, and their mean with its interval."""
    detectors = results.in_order(id_set)
    places = detectors[DETECTOR].assign(place=range(len(detectors)))
    styles = set_styles(results)
    figure = new_figure(4.8, 1.0 + 0.32 * len(detectors), results.layout)
    axes = figure.add_subplot()
    for ood, rows in intervals.merge(places).groupby("ood", sort=False):
        if ood == MEAN:
            height = rows["place"] + 0.17
            axes.hlines(height, rows["low"], rows["high"], color="black", linewidth=1.2)
            axes.plot(rows["auroc"], height, "|k", markersize=7, markeredgewidth=2, label="mean")
        else:
            style = {"linestyle": "", "markersize": 4.5, "alpha": 0.85, **styles[ood]}
            axes.plot(rows["auroc"], rows["place"] - 0.15, label=ood, **style)
    labels = map(results.label, detectors["model"], detectors["detector"])
    lines = name_rows(axes, list(labels), 0.4 * figure.get_figwidth())
    make_room_for_rows(figure, (lines + 0.3) * len(detectors))
    axes.set_yticks(np.arange(len(detectors)) + 0.5, minor=True)
    axes.tick_params(axis="y", which="both", length=0)
    axes.set(xlabel="AUROC (%)", ylim=(len(detectors) - 0.5, -0.5))
    axes.set_title(f"ID {id_set}")
    axes.grid(True, axis="x")
    axes.grid(True, axis="y", which="minor")
    legend_below(figure)
    caption = (
        f"AUROC with {id_set} as ID, at the largest size: each OOD set, and their mean with its "
        "95% bootstrap interval."
    )
    return Plot(f"detectors_{id_set}", figure, caption)
