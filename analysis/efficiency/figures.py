"""The figures of an efficiency study."""

import math
import textwrap
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from oodsweep.analysis.efficiency.panels import (
    DIAGONAL,
    MEAN,
    ZERO_SHOT,
    draw_examples,
    draw_robustness,
)
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.legends import figure_with_legend
from oodsweep.analysis.scores import METRIC_NAMES
from oodsweep.analysis.style import series_styles


def setting_figure(pool: Pool, id: str, ood: str) -> Figure:
    """The paper's figure 2: a vertical slice compares models of equal ID score in both panels."""
    models = _models(pool, id, ood)
    styles, metric = series_styles(pool.series), METRIC_NAMES[pool.metric]
    figure = figure_with_legend(4.4, 5.0, _entries(pool, models, diagonal=True))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, 3])
    draw_examples(top, models, styles)
    draw_robustness(bottom, models, styles, pool.axes)
    top.set(title=_wrapped(f"{id} → {ood}"), ylabel="Training examples")
    bottom.set(
        xlabel=_wrapped(f"ID {metric} on {id} (%)"),
        ylabel=_wrapped(f"OOD {metric} on {ood} (%)", 36),
    )
    figure.align_ylabels()
    return figure


def examples_figure(pool: Pool, id: str) -> Figure:
    """The upper panel alone, for an ID set that is tested against no other."""
    models = pool.cells[pool.cells["id"] == id]
    figure = figure_with_legend(4.4, 2.8, _entries(pool, models, diagonal=False))
    axes = figure.subplots()
    draw_examples(axes, models, series_styles(pool.series))
    label = _wrapped(f"ID {METRIC_NAMES[pool.metric]} on {id} (%)")
    axes.set(xlabel=label, ylabel="Training examples")
    return figure


def grid_figure(pool: Pool) -> Figure:
    """The lower panel of every setting."""
    count = len(pool.settings)
    columns = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    rows = math.ceil(count / columns)
    entries = _entries(pool, pool.scores, diagonal=True)
    figure = figure_with_legend(min(2.7 * columns, 9), 2.2 * rows + 0.2, entries)
    metric = METRIC_NAMES[pool.metric]
    for place, (id, ood) in enumerate(pool.settings):
        axes = figure.add_subplot(rows, columns, place + 1)
        draw_robustness(axes, _models(pool, id, ood), series_styles(pool.series), pool.axes)
        axes.set_title(_wrapped(f"{id} → {ood}", 26))
        if place % columns == 0:
            axes.set_ylabel(f"OOD {metric} (%)")
        if place + columns >= count:
            axes.set_xlabel(f"ID {metric} (%)")
    return figure


def correlation_figure(pool: Pool, points: pd.DataFrame) -> Figure:
    """Effective robustness against the sample-efficiency ratio: a point a series and setting."""
    styles = series_styles(pool.series)
    shown = [name for name in pool.series if name in {pool.baseline, *points["series"]}]
    entries = [(name, _handle(**styles[name], **MEAN, linestyle="none")) for name in shown]
    figure = figure_with_legend(4.4, 3.2, entries)
    axes = figure.subplots()
    axes.axhline(0, **DIAGONAL)
    axes.axvline(1, **DIAGONAL)
    marks: dict[str, Any] = {**MEAN, "markersize": 7, "linestyle": "none"}
    axes.plot([1], [0], **styles[pool.baseline], **marks)
    for series, own in points.groupby("series"):
        axes.plot(own["ratio"], own["effective_robustness"], **styles[series], **marks)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(points["ratio"].min() / 1.2, 0.45), max(points["ratio"].max() * 1.2, 2.2))
    axes.set(
        xlabel="Sample-efficiency ratio (above 1: needs fewer examples)",
        ylabel="Effective robustness (points)",
    )
    return figure


def _models(pool: Pool, id: str, ood: str) -> pd.DataFrame:
    return pool.scores[(pool.scores["id"] == id) & (pool.scores["ood"] == ood)]


def _entries(pool: Pool, models: pd.DataFrame, diagonal: bool) -> list[tuple[str, Line2D]]:
    largest = models.groupby("series")["size"].max()
    entries = [
        (name, _handle(**style, **(MEAN if largest[name] else ZERO_SHOT)))
        for name, style in series_styles(pool.series).items()
        if name in largest.index
    ]
    return [*entries, ("y = x", _handle(**DIAGONAL))] if diagonal else entries


def _handle(**style: Any) -> Line2D:
    return Line2D([], [], **style)


def _wrapped(text: str, width: int = 48) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder="…")
