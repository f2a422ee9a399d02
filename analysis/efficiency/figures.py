"""Draws the figures of an efficiency study."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from oodsweep.analysis.efficiency import panels
from oodsweep.analysis.efficiency.extrapolation import score_curve
from oodsweep.analysis.efficiency.labels_needed import Need
from oodsweep.analysis.efficiency.means import seed_means
from oodsweep.analysis.efficiency.panels import CHANCE, DIAGONAL, MEAN, SEED, ZERO_SHOT
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.efficiency.tracks import tracks_of
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.style import PaperFigure, columns_of, new_figure, panel_grid, series_styles


def setting_figure(pool: Pool, id: str, ood: str) -> Figure:
    """Draw the paper's figure 2, where a vertical slice compares models of equal ID score."""
    models = _models(pool, id, ood)
    styles, figure = series_styles(pool.series), new_figure(4.4, 5.0, pool.layout)
    _add_legend(figure, pool, models, diagonal=True)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, 3])
    panels.draw_examples(top, models, styles)
    panels.draw_robustness(bottom, models, styles, pool)
    top.set(title=f"{id} → {ood}", ylabel="Training examples")
    bottom.set(xlabel=_label(pool, "ID", id), ylabel=_label(pool, "OOD", ood))
    figure.align_ylabels()
    return figure


def examples_figure(pool: Pool, id: str) -> Figure:
    """Draw the upper panel of `setting_figure` alone, for an ID set without OOD sets."""
    models = pool.cells[pool.cells["id"] == id]
    figure = new_figure(4.4, 2.8, pool.layout)
    _add_legend(figure, pool, models)
    axes = figure.subplots()
    panels.draw_examples(axes, models, series_styles(pool.series))
    axes.set(xlabel=_label(pool, "ID", id), ylabel="Training examples")
    return figure


def learning_figure(pool: Pool, id: str, needs: list[Need]) -> Figure:
    """Draw ID score against labels. A curve is extended as far as its estimate in `needs`."""
    models = pool.cells[pool.cells["id"] == id]
    styles, scale, extra = series_styles(pool.series), pool.scale, {}
    ends = {need.series: need for need in needs if need.id == id and need.extrapolated}
    if ends:
        extra["extrapolated"] = Line2D([], [], color="#555555", linestyle=":")
    if pool.target is not None:
        extra[f"target, {pool.target:g}"] = Line2D([], [], **DIAGONAL)
    figure = new_figure(4.8, 3.3, pool.layout)
    _add_legend(figure, pool, models, extra=extra)
    axes = figure.subplots()
    shown = [*models["id_score"], *([] if pool.target is None else [pool.target])]
    for series, seeds in tracks_of(models, ["id"], scale)[id,].items():
        own, style = models[models["series"] == series], styles[series]
        colour = {"color": style["color"]}
        if not own["size"].any():
            score = own["id_score"].iloc[0]
            axes.axhline(score, linewidth=1, **colour)
            axes.plot([0.03], [score], transform=axes.get_yaxis_transform(), **style, **ZERO_SHOT)
            continue
        curve = score_curve(seeds, pool.floors[id], scale)
        last = np.nan_to_num(1.5 * ends[series].size, nan=np.inf) if series in ends else 0
        count = max(curve.measured, int(np.searchsorted(curve.sizes, last)))
        means = seed_means(own, ["size"], "id_", scale)
        axes.plot(own["size"], own["id_score"], **style, **SEED)
        axes.plot(means["size"], means["id_score"], linewidth=1.3, **style, **MEAN)
        beyond = slice(curve.measured - 1, count)
        axes.plot(curve.sizes[beyond], scale.orient(curve.mean[beyond]), linestyle=":", **colour)
        shown.append(scale.orient(curve.mean[count - 1]))
        if curve.seeds >= 3:
            # The measured part is the interval of `id_means`, which the curve's own band narrows.
            edges = scale.orient(np.array([curve.low, curve.high]))[:, curve.measured : count]
            low, high = np.hstack([means[["id_low", "id_high"]].to_numpy().T, np.sort(edges, 0)])
            sizes = np.append(means["size"], curve.sizes[curve.measured : count])
            axes.fill_between(sizes, low, high, alpha=0.12, linewidth=0, **colour)
            shown += [edge for edge in (*low, *high) if not np.isnan(edge)]
    if pool.target is not None:
        axes.axhline(pool.target, **DIAGONAL)
    if models["size"].any():
        axes.set_xscale("log")
        axes.tick_params(axis="x", which="both", length=3, pad=3.5)
        only, *others = set(models["size"]) - {0}
        if not others:  # Matplotlib would stretch the axis to the next powers of ten.
            axes.set(xlim=(only / 2, only * 2), xticks=[only])
            axes.set_xticks([], minor=True)
    else:
        axes.set_xticks([])
    axes.set(xlabel="Training labels", ylabel=_label(pool, "Test", id))
    axes.set_ylim(scale.limits(min(shown), max(shown), 0.1))
    axes.grid(True)
    return figure


def grid_figure(pool: Pool) -> Figure:
    """Draw the lower panel of `setting_figure` for every setting, side by side."""
    count = len(pool.settings)
    figure, all_axes = panel_grid(count, pool.layout, 2.3, columns=4 if count > 9 else None)
    _add_legend(figure, pool, pool.scores, diagonal=True)
    columns = columns_of(all_axes[0])
    for place, (axes, (id, ood)) in enumerate(zip(all_axes, pool.settings, strict=True)):
        panels.draw_robustness(axes, _models(pool, id, ood), series_styles(pool.series), pool)
        axes.set_title(f"{id} → {ood}")
        if place % columns == 0:
            axes.set_ylabel(_label(pool, "OOD"))
        if place + columns >= count:
            axes.set_xlabel(_label(pool, "ID"))
    return figure


def correlation_figure(pool: Pool, points: pd.DataFrame) -> Figure:
    """Draw effective robustness against the sample-efficiency ratio.

    Args:
        pool: The results.
        points: A row for each series and setting, with both estimates and their intervals.
    """
    styles = series_styles(pool.series)
    shown = [name for name in pool.series if name in {pool.baseline, *points["series"]}]
    figure = new_figure(4.4, 3.2, pool.layout)
    legend_below(
        figure, {name: Line2D([], [], **styles[name], **MEAN, ls="none") for name in shown}
    )
    axes = figure.subplots()
    axes.axhline(0, **DIAGONAL)
    axes.axvline(1, **DIAGONAL)
    marks: dict[str, Any] = {**MEAN, "markersize": 7, "linestyle": "none"}
    axes.plot([1], [0], **styles[pool.baseline], **marks)
    for series, own in points.groupby("series"):
        axes.plot(own["ratio"], own["effective_robustness"], **styles[series], **marks)
        bars: dict[str, Any] = {"color": styles[series]["color"], "linewidth": 0.8}
        axes.vlines(own["ratio"], own["low"], own["high"], **bars)
        axes.hlines(own["effective_robustness"], own["ratio_low"], own["ratio_high"], **bars)
    axes.set_xscale("log", base=2)
    # With few seeds an interval can span many powers of ten, and may then run off the panel.
    ratios = points[["ratio_low", "ratio", "ratio_high"]].clip(
        points["ratio"].min() / 8, points["ratio"].max() * 8
    )
    axes.set_xlim(min(ratios.min(axis=None) / 1.2, 0.45), max(ratios.max(axis=None) * 1.2, 2.2))
    axes.set(
        xlabel="Sample-efficiency ratio (above 1: needs fewer examples)",
        ylabel=f"Effective robustness{pool.scale.if_percent(' (points)')}",
    )
    return figure


def _models(pool: Pool, id: str, ood: str) -> pd.DataFrame:
    return pool.scores[(pool.scores["id"] == id) & (pool.scores["ood"] == ood)]


def _add_legend(
    figure: PaperFigure, pool: Pool, models: pd.DataFrame, diagonal: bool = False, extra: Any = ()
) -> None:
    """Add a legend of the models' series.

    Args:
        figure: The figure.
        pool: The results.
        models: The rows that will be drawn.
        diagonal: Whether OOD is drawn against ID score, which adds y = x and the band of chance.
        extra: Further handles of the legend, by name.
    """
    largest = models.groupby("series")["size"].max()
    handles: dict[str, Artist] = {
        name: Line2D([], [], **style, **(MEAN if largest[name] else ZERO_SHOT))
        for name, style in series_styles(pool.series).items()
        if name in largest.index
    }
    if diagonal and pool.below_floor(models).any():
        handles["reached by guessing"] = Patch(**CHANCE)
    if diagonal:
        handles["y = x"] = Line2D([], [], **DIAGONAL)
    legend_below(figure, handles | dict(extra))


def _label(pool: Pool, side: str, name: str = "") -> str:
    """Write an axis label such as `OOD accuracy on imdb (%)`."""
    where = f" on {name}" if name else ""
    return f"{side} {pool.scale.title}{where}{pool.scale.if_percent(' (%)')}"
