"""Figures with a legend below them that fits, whatever the number and length of the names."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from rich.cells import cell_len

from oodsweep.analysis.fonts import spelled
from oodsweep.analysis.style import new_figure

# In inches, at the legend's font size.
_CHARACTER, _HANDLE, _LINE = 0.066, 0.5, 0.18


def figure_with_legend(
    width: float, height: float, entries: Sequence[tuple[str, Artist]]
) -> Figure:
    """A figure that is taller than `height` by what its legend needs."""
    room = int((width - _HANDLE) / _CHARACTER) - 6
    labels = [
        textwrap.wrap(name, max(1, room * len(name) // max(1, _width(name)))) or [""]
        for name, _ in entries
    ]
    widest = max(_width(line) for label in labels for line in label)
    columns = max(1, min(len(labels), int(width / (widest * _CHARACTER + _HANDLE))))
    lines = math.ceil(sum(map(len, labels)) / columns)
    figure = new_figure(width, height + _LINE * lines + 0.1)
    figure.legend(
        handles=[handle for _, handle in entries],
        labels=["\n".join(label) for label in labels],
        loc="outside lower center",
        ncols=columns,
        columnspacing=1.2,
    )
    return figure


def _width(text: str) -> int:
    return cell_len(spelled(text))
