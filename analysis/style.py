"""Gives every figure the same look, without changing Matplotlib's global settings."""

import math
from collections.abc import Sequence
from typing import Any, cast

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogFormatterMathtext, NullFormatter

from oodsweep.analysis.fitting import LINE_HEIGHT, fit_text, wrapped
from oodsweep.analysis.fonts import make_legible
from oodsweep.analysis.layout import DEFAULT_LAYOUT, FONT_SIZE, Layout

# Okabe and Ito's palette, with Paul Tol's wine for its yellow, which is too faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#000000")
# One more marker than colours, so that 72 series all differ.
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">")

SMALL_MARK: dict[str, Any] = {"markersize": 3.5, "alpha": 0.5, "markeredgewidth": 0, "ls": "none"}
"""The look of a single seed or trial, beside the larger marks of means."""

_PANEL_WIDTH, _LEAST_PANEL_WIDTH, _PAGE_HEIGHT = 3.1, 1.5, 7.5
"""In inches, at the default font size."""

_SETTINGS: Any = {
    "axes.axisbelow": True,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.linewidth": 0.7,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "savefig.dpi": 200,
    "text.parse_math": False,
    "text.usetex": False,
}


def new_figure(width: float, height: float, layout: Layout = DEFAULT_LAYOUT) -> "PaperFigure":
    """Make a figure in which `$` is ordinary text.

    Args:
        width: The inches that suit it, at the default font size. The layout's width replaces it.
        height: Its inches at that width and font size, without the legend.
        layout: The user's choices.
    """
    zoom = layout.font_size / FONT_SIZE
    chosen = layout.width or width * zoom
    # Text takes the same height at any width, so a narrow figure cannot be much lower.
    height *= zoom * min(max(chosen / (width * zoom), 0.9), 1.2)
    return _blank_figure(chosen, height, layout)


def panel_grid(
    count: int, layout: Layout, height: float = 2.7, columns: int | None = None
) -> tuple["PaperFigure", list[Axes]]:
    """Make a figure with that many panels, in as many columns as its width has room for.

    Args:
        count: The number of panels.
        layout: The user's choices.
        height: The inches of a panel of the usual width, at the default font size.
        columns: The most panels in a row. By default it is three, or two for four panels.
    """
    zoom = layout.font_size / FONT_SIZE
    columns = columns or (2 if count == 4 else min(count, 3))
    width = layout.width or zoom * min(max(4.8, _PANEL_WIDTH * columns), 9.6)
    least = zoom * (_LEAST_PANEL_WIDTH if count > 3 else 2.0)
    columns = max(1, min(columns, int(width / least)))
    rows = math.ceil(count / columns)
    height *= zoom * min(max(width / columns / (zoom * _PANEL_WIDTH), 0.7), 1.0)
    if layout.width:  # The figure is for a paper, and so should fit on a page.
        height = max(min(height, _PAGE_HEIGHT / rows), 1.35 * zoom)
    figure = _blank_figure(width, height * rows, layout)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def columns_of(axes: Axes) -> int:
    """Return the number of panels in a panel's row."""
    return cast(GridSpec, axes.get_gridspec()).ncols


def name_rows(axes: Axes, names: Sequence[str], room: float) -> int:
    """Write names at heights 0, 1, 2 and so on of a panel, wrapped to `room` inches.

    Returns:
        The number of lines of the longest name.
    """
    size = cast(PaperFigure, axes.figure).font_size
    labels = [wrapped(name, room, size) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    return max(len(label.split("\n")) for label in labels)


def make_room_for_rows(figure: "PaperFigure", lines: float) -> None:
    """Make a figure tall enough for that many lines of names, and for its title and axis."""
    needed = (lines + 6) * LINE_HEIGHT * figure.font_size / 72
    figure.set_figheight(max(figure.get_figheight(), needed))


def _blank_figure(width: float, height: float, layout: Layout) -> "PaperFigure":
    with mpl.rc_context(_SETTINGS):
        figure = PaperFigure(figsize=(width, height), layout="constrained")
    figure.font_size = layout.font_size
    return figure


def series_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Give each name a colour-blind-safe `color` and a `marker`, by its first place in the list."""
    return {
        name: {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}
        for place, name in enumerate(dict.fromkeys(names))
    }


class PaperFigure(Figure):
    """A figure that applies our settings while it makes its panels and while it is saved."""

    font_size: float = FONT_SIZE
    is_fitted = False

    def add_subplot(self, *args: Any, **options: Any) -> Any:
        with mpl.rc_context(_SETTINGS | {"font.size": self.font_size}):
            return super().add_subplot(*args, **options)

    def savefig(self, *args: Any, **options: Any) -> None:
        with mpl.rc_context(_SETTINGS | {"font.size": self.font_size}):
            for axis in (axis for axes in self.axes for axis in (axes.xaxis, axes.yaxis)):
                # The default labels of a logarithmic axis are formulas.
                if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
                if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                    low, high = sorted(axis.get_view_interval())
                    wide = high >= 100 * low
                    axis.set_minor_formatter(NullFormatter() if wide else FuncFormatter(_minor))
            for axes in self.axes:
                axes.title.set_fontsize(self.font_size)
            if make_legible(self):
                # Many CJK fonts have PostScript outlines, which cannot be embedded as TrueType.
                # Matplotlib 3.11 reads both settings for a PDF.
                mpl.rcParams.update({"pdf.fonttype": 3, "ps.fonttype": 3})
            for text in self.findobj(Text):
                text.set_parse_math(False)
            if not self.is_fitted:
                fit_text(self, self.font_size)
                self.is_fitted = True
            super().savefig(*args, **options)


def _minor(value: float, _: int | None) -> str:
    """Label only the minor ticks at 2 and 5 times a power of ten."""
    return f"{value:,g}" if f"{value:e}"[:3] in ("2.0", "5.0") else ""
