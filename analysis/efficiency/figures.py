"""The figures of an efficiency study."""

import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from oodsweep.analysis.efficiency.extrapolation import score_curve
from oodsweep.analysis.efficiency.labels_needed import Need
from oodsweep.analysis.efficiency.panels import (
    CHANCE,
    DIAGONAL,
    MEAN,
    SEED,
    ZERO_SHOT,
    draw_examples,
    draw_robustness,
)
from oodsweep.analysis.efficiency.pool import Pool
from oodsweep.analysis.efficiency.tracks import tracks_of
from oodsweep.analysis.legends import figure_with_legend
from oodsweep.analysis.style import series_styles


def setting_figure(pool: Pool, id: str, ood: str) -> Figure:
    """The paper's figure 2: a vertical slice compares models of equal ID score in both panels."""
    models = _models(pool, id, ood)
    styles, metric = series_styles(pool.series), pool.title
    figure = figure_with_legend(4.4, 5.0, _entries(pool, models, diagonal=True))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2, 3])
    draw_examples(top, models, styles)
    draw_robustness(bottom, models, styles, pool)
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
    label = _wrapped(f"ID {pool.title} on {id} (%)")
    axes.set(xlabel=label, ylabel="Training examples")
    return figure


def learning_figure(pool: Pool, id: str, needs: list[Need]) -> Figure:
    """ID score against labels. With a target, curves go on as far as their estimates do."""
    models = pool.cells[pool.cells["id"] == id]
    styles, entries = series_styles(pool.series), _entries(pool, models, diagonal=False)
    ends = {need.series: need for need in needs if need.id == id and need.extrapolated}
    if ends:
        entries.append(("extrapolated", _handle(color="#555555", linestyle=":")))
    if pool.target is not None:
        entries.append((f"target, {pool.target:g}", _handle(**DIAGONAL)))
    figure = figure_with_legend(4.8, 3.3, entries)
    axes = figure.subplots()
    shown = [*models["id_score"], *([] if pool.target is None else [pool.target])]
    for series, seeds in tracks_of(models, ["id"])[id,].items():
        own, style = models[models["series"] == series], styles[series]
        colour = {"color": style["color"]}
        if not own["size"].any():
            score = own["id_score"].iloc[0]
            axes.axhline(score, linewidth=1, **colour)
            axes.plot([0.03], [score], transform=axes.get_yaxis_transform(), **style, **ZERO_SHOT)
            continue
        curve = score_curve(seeds, pool.floors[id])
        last = np.nan_to_num(1.5 * ends[series].size, nan=np.inf) if series in ends else 0
        count = max(curve.measured, int(np.searchsorted(curve.sizes, last)))
        means = own.groupby("size")["id_score"].mean()
        axes.plot(own["size"], own["id_score"], **style, **SEED)
        axes.plot(means.index, means, linewidth=1.3, **style, **MEAN)
        beyond = slice(curve.measured - 1, count)
        axes.plot(curve.sizes[beyond], curve.mean[beyond], linestyle=":", **colour)
        shown.append(curve.mean[count - 1])
        if curve.seeds >= 3:
            band = curve.sizes[:count], curve.low[:count], curve.high[:count]
            axes.fill_between(*band, alpha=0.12, linewidth=0, **colour)
    if pool.target is not None:
        axes.axhline(pool.target, **DIAGONAL)
    if models["size"].any():
        axes.set_xscale("log")
        axes.tick_params(axis="x", which="both", length=3, pad=3.5)
    else:
        axes.set_xticks([])
    margin = max(0.1 * (max(shown) - min(shown)), 1)
    axes.set(
        xlabel="Training labels",
        ylabel=_wrapped(f"Test {pool.title} on {id} (%)", 36),
        ylim=(max(min(shown) - margin, -1), min(max(shown) + margin, 101)),
    )
    axes.grid(True)
    return figure


def grid_figure(pool: Pool) -> Figure:
    """The lower panel of every setting."""
    count = len(pool.settings)
    columns = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    rows = math.ceil(count / columns)
    entries = _entries(pool, pool.scores, diagonal=True)
    figure = figure_with_legend(min(2.7 * columns, 9), 2.2 * rows + 0.2, entries)
    metric = pool.title
    for place, (id, ood) in enumerate(pool.settings):
        axes = figure.add_subplot(rows, columns, place + 1)
        draw_robustness(axes, _models(pool, id, ood), series_styles(pool.series), pool)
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


def _entries(pool: Pool, models: pd.DataFrame, diagonal: bool) -> list[tuple[str, Artist]]:
    largest = models.groupby("series")["size"].max()
    entries: list[tuple[str, Artist]] = [
        (name, _handle(**style, **(MEAN if largest[name] else ZERO_SHOT)))
        for name, style in series_styles(pool.series).items()
        if name in largest.index
    ]
    if diagonal and (models["id_score"] <= models["id"].map(pool.floors)).any():
        entries.append(("at chance", Patch(**CHANCE)))
    return [*entries, ("y = x", _handle(**DIAGONAL))] if diagonal else entries


def _handle(**style: Any) -> Line2D:
    return Line2D([], [], **style)


def _wrapped(text: str, width: int = 48) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder="…")
