"""Draws how far each trial fell short of the best trial of its cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from oodsweep.analysis.layout import DEFAULT_LAYOUT, Layout
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.scale import Scale
from oodsweep.analysis.style import SMALL_MARK, panel_grid, series_styles
from oodsweep.core.plugins.options import value_text
from oodsweep.core.storage.manifest import CellRecord, Manifest, Range


def completed(cell: CellRecord) -> list[tuple[dict[str, Any], float]]:
    """The hyperparameters and dev score of each complete trial, in order.

    A pruned trial's score comes from a shorter training, so it is left out.
    """
    return [
        (trial.params, trial.dev_score)
        for trial in sorted(cell.trials, key=lambda trial: trial.number)
        if trial.state == "complete" and trial.dev_score is not None
    ]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def searched(manifest: Manifest) -> list[CellRecord]:
    """Return the cells that have at least two complete trials to compare."""
    return [cell for cell in manifest.cells if len(completed(cell)) > 1]


def shortfalls(cell: CellRecord, scale: Scale) -> np.ndarray:
    """Return how much worse than the cell's best trial each of its complete trials is."""
    scores = scale.orient(np.array([score for _, score in completed(cell)]))
    return scores.max() - scores


def history_figure(manifest: Manifest, scale: Scale, layout: Layout = DEFAULT_LAYOUT) -> Figure:
    """Draw shortfalls against the trial's place in its search, then against each hyperparameter.

    Args:
        manifest: The run's manifest, of which at least one cell is `searched`.
        scale: The scale of the dev score.
        layout: The user's choices.
    """
    cells = searched(manifest)
    names = sorted({name for cell in cells for params, _ in completed(cell) for name in params})
    styles = series_styles(sorted((cell.series for cell in manifest.cells), key=layout.place))
    figure, (history, *panels) = panel_grid(1 + len(names), layout, height=2.4)
    for series in sorted(dict.fromkeys(cell.series for cell in cells), key=layout.place):
        gaps = [shortfalls(cell, scale) for cell in cells if cell.series == series]
        places = np.concatenate([np.arange(1, len(gap) + 1) for gap in gaps])
        history.plot(places, np.concatenate(gaps), **SMALL_MARK, **styles[series])
        # A search that has ended keeps its best, whose shortfall is zero.
        best = [np.pad(np.minimum.accumulate(gap), (0, places.max() - len(gap))) for gap in gaps]
        line = np.arange(1, places.max() + 1), np.mean(best, axis=0)
        history.plot(*line, label=series, markersize=4, markevery=[], **styles[series])
    history.set_xlabel("Complete trials")
    label = f"Dev {scale.title}:\ngap to the best{scale.if_percent(' (points)')}"
    figure.supylabel(label, size=figure.font_size, multialignment="center")
    history.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    for name, axes in zip(names, panels, strict=True):
        axes.sharey(history)
        _draw_parameter(axes, name, cells, scale, styles)
    legend_below(figure)
    return figure


def _draw_parameter(
    axes: Axes, name: str, cells: Sequence[CellRecord], scale: Scale, styles: dict[str, Any]
) -> None:
    """Draw shortfalls against one hyperparameter, on a log axis if its values span fourfold."""
    rows = [
        (cell.series, params[name], gap)
        for cell in cells
        for (params, _), gap in zip(completed(cell), shortfalls(cell, scale), strict=True)
        if name in params
    ]
    trials = pd.DataFrame(rows, columns=["series", "value", "gap"])
    spaces = [cell.space.get(name) for cell in cells]
    is_linear = any(isinstance(space, Range) and not space.log for space in spaces)
    if not all(is_number(value) for _, value, _ in rows):
        trials = trials.astype({"value": str}).sort_values("value")  # Text is drawn as categories.
    elif not is_linear and 0 < 4 * trials["value"].min() <= trials["value"].max():
        axes.set_xscale("log")
    for series, own in trials.groupby("series"):
        axes.plot(own["value"], own["gap"], **SMALL_MARK, **styles[series])
    values = sorted(set(trials["value"]))
    if len(values) <= 4:
        axes.set_xticks(values, map(value_text, values))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(name)
