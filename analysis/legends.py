"""One legend below a figure's panels, which fits whatever the number and length of the names."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from oodsweep.analysis.fitting import LINE_HEIGHT, text_width, wrapped
from oodsweep.analysis.style import PaperFigure

_HANDLE, _PAD, _GAP, _SPACING = 1.6, 0.5, 1.0, 0.3
"""A handle, the space after it, and that between columns and between rows, in font sizes."""
_UNLABELLED = re.compile(r"|_(child|container)\d+|_nolegend_")


def legend_below(figure: PaperFigure, handles: Mapping[str, Any] | None = None) -> None:
    """Add the legend, and make the figure taller by as much, so that its panels do not shrink.

    Args:
        figure: A figure whose panels have been drawn.
        handles: What to draw beside each name. By default, one of the panels' artists for each
            of their labels, even for a user's name with a leading `_`, which Matplotlib skips.
    """
    if handles is None:
        drawn: list[Any] = []
        for axes in figure.axes:
            drawn += [*axes.lines, *axes.patches, *axes.collections, *axes.containers]
        labelled = {str(artist.get_label() or ""): artist for artist in drawn}
        handles = {name: x for name, x in labelled.items() if not _UNLABELLED.fullmatch(name)}
    size = figure.font_size
    em = size / 72
    width, beside = figure.get_figwidth() - em, (_HANDLE + _PAD + _GAP) * em
    labels = [wrapped(name, width - beside, size, most=None) for name in handles]
    widest = max((text_width(label, size) for label in labels), default=0)
    columns = max(1, min(len(labels), int(width / (widest + beside))))
    heights = [(label.count("\n") + 1) * LINE_HEIGHT + _SPACING for label in labels]
    tallest = max(column.sum() for column in np.array_split(heights, columns))
    figure.set_figheight(figure.get_figheight() + (tallest + 1) * em)
    figure.legend(
        list(handles.values()),
        labels,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        fontsize=size,
        handlelength=_HANDLE,
        handletextpad=_PAD,
        columnspacing=_GAP,
        labelspacing=_SPACING,
    )
