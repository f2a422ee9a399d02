"""Draws ROC curves and score histograms of the leading detectors."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from oodsweep.analysis.content import Plot, Section, Table
from oodsweep.analysis.detection import panels
from oodsweep.analysis.detection.frames import ID_TEST
from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.style import panel_grid
from oodsweep.core.calibration import BASELINES, Calibrated

LEADERS = 4
BINS = 30


def distributions_section(results: DetectionResults) -> Section:
    """Draw both figures for each ID set, with its leading detectors and the baselines."""
    items: list[Table | Plot] = []
    for id_set, ranking in results.largest.groupby("id"):
        firsts = [results.seeds_of(row)[0] for row in ranking.to_dict("records")]
        shown = [each for each in firsts if each.detector not in BASELINES][:LEADERS]
        shown += [each for each in firsts if each.detector in BASELINES]
        shown.sort(key=lambda each: results.place(each.model, each.detector))
        items += [_roc_curves(results, id_set, shown), _histograms(results, id_set, shown)]
    text = (
        f"The baselines, and up to {LEADERS} detectors with the highest test AUROC, at the "
        "largest size and the lowest seed."
    )
    return Section("Score distributions", text, items)


def _roc_curves(results: DetectionResults, id_set: str, shown: list[Calibrated]) -> Plot:
    sets = list(results.ood_sets(id_set).items())
    labels = [results.label(each.model, each.detector) for each in shown]
    styles = panels.detector_styles(results)
    figure, all_axes = panel_grid(min(len(sets), panels.MAX_PANELS), results.layout)
    for axes, (ood, split) in zip(all_axes, sets, strict=False):
        axes.plot([0, 100], [0, 100], color="#cccccc", linewidth=0.8)
        for number, (each, label) in enumerate(zip(shown, labels, strict=True)):
            inside = each.scores(results.scorers, f"{id_set}/test")
            outside = each.scores(results.scorers, split)
            is_ood = np.repeat([False, True], [len(inside), len(outside)])
            false_alarms, hits, _ = roc_curve(is_ood, np.concatenate([inside, outside]))
            look: dict[str, Any] = {
                "linewidth": 1.2,
                "markersize": 3.5,
                "markevery": (0.04 * number, 0.25),
            }
            look |= {"linestyle": ":" if each.detector in BASELINES else "-", **styles[label]}
            axes.plot(100 * false_alarms, 100 * hits, label=label, **look)
        axes.set(xlabel="ID rejected (%)", ylabel="OOD rejected (%)")
        axes.set_title(f"{id_set} against {ood}")
    legend_below(figure)
    note = f" The first {len(all_axes)} OOD sets are drawn." * (len(sets) > len(all_axes))
    return Plot(f"roc_{id_set}", figure, f"ROC curves with {id_set} as ID.{note}")


def _histograms(results: DetectionResults, id_set: str, shown: list[Calibrated]) -> Plot:
    styles = panels.set_styles(results)
    figure, all_axes = panel_grid(len(shown), results.layout, height=2.3)
    for axes, each in zip(all_axes, shown, strict=True):
        scores = {
            name: each.scores(results.scorers, split)
            for name, split in results.test_sets(id_set).items()
        }
        edges = _bin_edges(scores, each.threshold)
        tallest = 0.0
        for name, values in scores.items():
            share = 100 * np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
            colour, filled = styles[name]["color"], name == ID_TEST
            opacity = 0.4 if filled else 1.0
            axes.stairs(share, edges, label=name, color=colour, fill=filled, alpha=opacity)
            tallest = max(tallest, (share if filled else share[1:-1]).max(initial=0))
        axes.axvline(each.threshold, color="black", linestyle="--", linewidth=1, label="threshold")
        axes.set(xlabel="Score", ylabel="Texts (%)", ylim=(0, 1.15 * tallest))
        axes.locator_params(axis="x", nbins=4)  # Scores can have many digits.
        axes.set_title(results.label(each.model, each.detector))
    legend_below(figure)
    caption = (
        f"Scores with {id_set} as ID. Text above the threshold is rejected. The outermost bins "
        "also hold all scores beyond them, and may run off the top."
    )
    return Plot(f"scores_{id_set}", figure, caption)


def _bin_edges(scores: dict[str, np.ndarray], threshold: float) -> np.ndarray:
    """Choose bins that cover most scores, unless that would squeeze the ID scores into a few."""
    pooled = np.concatenate(list(scores.values()))
    first, last = np.percentile(scores[ID_TEST], [1, 99])
    reach = 2 * (last - first) or np.inf
    ends = np.percentile(pooled, [0.5, 99.5]).clip(first - reach, last + reach)
    low, high = min(first, threshold, *ends), max(last, threshold, *ends)
    if np.array_equal(pooled, pooled.round()):  # Counts need bins of a whole width.
        width = np.ceil((high - low + 1) / BINS)
        return np.arange(np.floor(low) - 0.5, high + width + 0.5, width)
    return np.linspace(low, high, BINS + 1) if high > low else np.array([low - 0.5, high + 0.5])
