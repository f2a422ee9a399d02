"""Makes a figure's text fit its panels, whatever the width, the font size and the names."""

import math
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.text import Text
from matplotlib.ticker import NullFormatter

from oodsweep.analysis.fonts import spelled
from oodsweep.analysis.wrapping import character_width, wrap

LINE_HEIGHT = 1.25
"""The distance between lines, as a share of the font size."""
_MOST_LINES = 3
_SLANT = 50
"""The degrees by which crowded tick labels are turned."""
_HINTING = 1.04
"""Letters that are fitted to pixels take a little more room than their outlines."""


def text_width(text: str, font_size: float) -> float:
    """Return the width of a text's longest line in a figure, in inches."""
    lines = spelled(text).split("\n")
    widths = (sum(character_width(c, "DejaVu Sans") for c in line) for line in lines)
    return _HINTING * max(widths) * font_size / 72


def wrapped(text: str, room: float, font_size: float, most: int | None = _MOST_LINES) -> str:
    """Break a text into lines of at most `room` inches. Beyond `most` lines, its middle is cut."""
    measure = partial(text_width, font_size=font_size)
    lines = wrap(text, room, measure)
    if most and len(lines) > most:
        lines = [*lines[: most - 2], f"{lines[most - 2][:-2]}…", lines[-1]]
    return "\n".join(lines)


def fit_text(figure: Figure, font_size: float) -> None:
    """Wrap the titles and labels of every panel, and keep its tick labels apart.

    Matplotlib's layout makes room for text by shrinking the panels, but it never breaks a line.
    The room that will be left for a panel is estimated here, which saves drawing the figure twice.
    """
    line = LINE_HEIGHT * font_size / 72
    legends = sum(legend.get_window_extent().height for legend in figure.legends) / figure.dpi
    margins: dict[int, float] = {}  # The panels of a column are aligned, and so share a margin.
    for axes in figure.axes:
        axes.tick_params(which="both", labelsize=font_size)
        place = cast(SubplotSpec, axes.get_subplotspec())
        heights = np.array(place.get_gridspec().get_height_ratios())
        share = heights[place.rowspan.start] / heights.sum()
        _wrap_label(axes.yaxis.label, (figure.get_figheight() - legends) * share - 2.5 * line)
        margin = _y_tick_width(axes, font_size) + line * (len(axes.get_ylabel().splitlines()) + 1.5)
        margins[place.colspan.start] = max(margin, margins.get(place.colspan.start, 0))
    taken = sum(margins.values()) + 3 * line * bool(figure.get_supylabel())
    width = (figure.get_figwidth() - taken) / max(len(margins), 1)
    slanted: dict[int, float] = {}
    for axes in figure.axes:
        _wrap_label(axes.title, width)
        _wrap_label(axes.xaxis.label, width)
        row = cast(SubplotSpec, axes.get_subplotspec()).rowspan.start
        slanted[row] = max(_fit_x_ticks(axes, width, font_size), slanted.get(row, 0))
    figure.set_figheight(figure.get_figheight() + sum(slanted.values()))


def _wrap_label(label: Text, room: float) -> None:
    size = float(label.get_fontsize())
    label.set_text(wrapped(label.get_text(), max(room, 6 * size / 72), size))


def _y_tick_width(axes: Axes, font_size: float) -> float:
    """Return the width of the widest label that the vertical axis shows."""
    return max((text_width(x.get_text(), font_size) for x in axes.get_yticklabels()), default=0)


def _fit_x_ticks(axes: Axes, width: float, font_size: float) -> float:
    """Where labels would touch, drop those of minor ticks, and then slant the others.

    Returns:
        The inches of height that slanted labels take.
    """
    if _are_crowded(axes, width, font_size):
        axes.xaxis.set_minor_formatter(NullFormatter())
    labels = axes.get_xticklabels() if _are_crowded(axes, width, font_size) else []
    for label in labels:
        label.set(rotation=_SLANT, horizontalalignment="right", rotation_mode="anchor")
    longest = max((text_width(label.get_text(), font_size) for label in labels), default=0)
    return longest * math.sin(math.radians(_SLANT))


def _are_crowded(axes: Axes, width: float, font_size: float) -> bool:
    """Say whether two labels would touch on a horizontal axis of `width` inches."""
    axis, scale = axes.xaxis, axes.xaxis.get_transform().transform
    low, high = scale(np.array(axes.get_xlim()))
    labels = []
    for ticks, formatter in [
        (axis.get_majorticklocs(), axis.get_major_formatter()),
        (axis.get_minorticklocs(), axis.get_minor_formatter()),
    ]:
        shares = (scale(np.array(ticks, dtype=float)) - low) / (high - low)
        for share, label in zip(shares, formatter.format_ticks(list(ticks)), strict=True):
            if label and -1e-9 <= share <= 1 + 1e-9:
                labels.append((share * width, text_width(f"{label} ", font_size) / 2))
    return any(x + half > y - other for (x, half), (y, other) in pairwise(sorted(labels)))
