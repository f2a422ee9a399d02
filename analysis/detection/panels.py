"""Builds figures of several panels, in which each data set and detector keeps one look."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from oodsweep.analysis.content import Plot
from oodsweep.analysis.detection.frames import ID_TEST
from oodsweep.analysis.detection.results import DetectionResults
from oodsweep.analysis.fitting import wrapped
from oodsweep.analysis.layout import Layout
from oodsweep.analysis.legends import legend_below
from oodsweep.analysis.style import PaperFigure, panel_grid, series_styles

MAX_PANELS = 12
SPREAD = " Error bars are one standard deviation over seeds."
_UNORDERED = ("model", "noise")
Styles = Mapping[str, Mapping[str, Any]]


def set_styles(results: DetectionResults) -> Styles:
    """Give each test set its look. ID test is grey, which no OOD set is."""
    names = [pairing.ood for pairing in results.run.manifest.pairings]
    return {ID_TEST: {"color": "#777777", "marker": "o"}, **series_styles(names)}


def detector_styles(results: DetectionResults) -> Styles:
    """Give each detector its look by label, whatever its rank and whichever others are drawn."""
    pairs = sorted({(each.model, each.detector) for each in results.selected})
    pairs.sort(key=lambda pair: results.place(*pair))
    return series_styles([results.label(*pair) for pair in pairs])


def split_panels(
    frame: pd.DataFrame, columns: Sequence[str]
) -> tuple[list[tuple[str, pd.DataFrame]], str]:
    """Divide a table into panels by the values of some columns.

    Returns:
        Each panel's title and rows, and a sentence for the caption if some panels were left out.
    """
    templates = {"id": "ID {}", "t": "t={}"}
    panels = []
    for key, rows in frame.groupby(list(columns), sort=False):
        parts = sorted(zip(columns, key, strict=True), key=lambda part: part[0] == "model")
        panels.append((", ".join(templates.get(c, "{}").format(v) for c, v in parts), rows))
    note = f" The first {MAX_PANELS} of {len(panels)} panels are drawn; the table has all."
    return panels[:MAX_PANELS], note if len(panels) > MAX_PANELS else ""


def line_plot(
    name: str,
    frame: pd.DataFrame,
    caption: str,
    *,
    x: tuple[str, str],
    y: tuple[str, str],
    styles: Styles,
    layout: Layout,
    series: str = "set",
    panels: Sequence[str] = ("id", "model"),
    log: bool = False,
) -> Plot:
    """Draw a table as lines in panels.

    Args:
        name: The figure's file name.
        frame: The table. The column `<y>_sd` gives the error bars.
        caption: The caption, to which notes on the bars and panels are added.
        x: The column and the label of the horizontal axis. Text is taken as categories, in the
            order of the frame. Those without a natural order are drawn as bars.
        y: The column and the label of the vertical axis.
        styles: The look of each line, by its name.
        layout: The user's choices.
        series: The column that names a line.
        panels: The columns that name a panel.
        log: Whether the horizontal axis is logarithmic.
    """
    groups, note = split_panels(frame, panels)
    figure, all_axes = panel_grid(len(groups), layout)
    for axes, (heading, rows) in zip(all_axes, groups, strict=True):
        draw_lines(axes, rows, x, y, styles, series, log)
        axes.set_title(heading)
    legend_below(figure)
    if frame[f"{y[0]}_sd"].notna().any():
        caption += SPREAD
    return Plot(name, figure, caption + note)


def draw_lines(
    axes: Axes,
    rows: pd.DataFrame,
    x: tuple[str, str],
    y: tuple[str, str],
    styles: Styles,
    series: str = "set",
    log: bool = False,
) -> None:
    """Draw one panel of `line_plot`, which describes the arguments."""
    values = rows[x[0]].unique().tolist()
    categories = not pd.api.types.is_numeric_dtype(rows[x[0]])
    places = rows[x[0]].map(values.index) if categories else rows[x[0]]
    drawn = rows.assign(place=places.astype(float)).dropna(subset=y[0])
    lines = drawn.groupby(series, sort=False)
    for number, (label, line) in enumerate(lines):
        points = line.sort_values("place")
        place, height, reach = points["place"], points[y[0]], points[f"{y[0]}_sd"]
        colour = styles[label]["color"]
        if x[0] in _UNORDERED:
            width = 0.8 / lines.ngroups
            place = place - 0.4 + (number + 0.5) * width
            axes.bar(place, height, width, label=label, color=colour)
            colour = "black"
        else:
            look = {"markersize": 4, "linewidth": 1.2, **styles[label]}
            axes.plot(place, height, label=label, ls="--" if label == ID_TEST else "-", **look)
        axes.vlines(place, height - reach, height + reach, color=colour, linewidth=0.8)
    if categories:
        size = cast(PaperFigure, axes.figure).font_size
        axes.set_xticks(range(len(values)), [wrapped(x, size / 9, size) for x in values])
        axes.set_xlim(-0.5, len(values) - 0.5)
    elif log:
        axes.set_xscale("log")
        if len(values) <= 6 and pd.api.types.is_integer_dtype(rows[x[0]]):
            axes.set_xticks(values, [f"{value:,}" for value in values])
            axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlabel=x[1], ylabel=y[1])
    axes.grid(True)
