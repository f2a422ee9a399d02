"""The look of every figure. Matplotlib's global settings are left as they are."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogFormatterMathtext, NullFormatter

from oodsweep.analysis.fonts import make_legible

# Okabe and Ito's palette, with Paul Tol's wine for its yellow, which is too faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#000000")
# One more marker than colours, so that 72 series all differ.
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">")

_SETTINGS: Any = {
    "axes.axisbelow": True,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.labelsize": 9,
    "axes.linewidth": 0.7,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "savefig.dpi": 200,
    "text.parse_math": False,
    "text.usetex": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}
_LEGEND = {"frameon": False, "fontsize": 8, "title_fontsize": 8}
_UNLABELLED = re.compile(r"|_(child|container)\d+|_nolegend_")


def new_figure(width: float, height: float) -> Figure:
    """A figure of that size in inches, in which `$` and a leading `_` are ordinary text."""
    with mpl.rc_context(_SETTINGS):
        return _PaperFigure(figsize=(width, height), layout="constrained")


def series_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A colour-blind-safe `color` and a `marker` for each name, by its first place in the list."""
    return {
        name: {"color": COLOURS[place % len(COLOURS)], "marker": MARKERS[place % len(MARKERS)]}
        for place, name in enumerate(dict.fromkeys(names))
    }


class _PaperAxes(Axes):
    def set_title(self, label: str, *args: Any, **options: Any) -> Text:
        if "size" not in options:
            options.setdefault("fontsize", 9.5)
        return super().set_title(label, *args, **options)

    def legend(self, *args: Any, **options: Any) -> Legend:
        return super().legend(*args, **_legend_options([self], args, options))


class _PaperFigure(Figure):
    def add_subplot(self, *args: Any, **options: Any) -> Any:
        if args and isinstance(args[0], Axes):
            return super().add_subplot(*args, **options)
        if not options.keys() & {"projection", "polar"}:
            options.setdefault("axes_class", _PaperAxes)
        with mpl.rc_context(_SETTINGS):
            return super().add_subplot(*args, **options)

    def legend(self, *args: Any, **options: Any) -> Legend:
        return super().legend(*args, **_legend_options(self.axes, args, options))

    def savefig(self, *args: Any, **options: Any) -> None:
        with mpl.rc_context(_SETTINGS):
            for axis in (axis for axes in self.axes for axis in (axes.xaxis, axes.yaxis)):
                # The default labels of a logarithmic axis are formulas.
                if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
                if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                    low, high = sorted(axis.get_view_interval())
                    wide = high >= 100 * low
                    axis.set_minor_formatter(NullFormatter() if wide else FuncFormatter(_minor))
            if make_legible(self):
                # Many CJK fonts have PostScript outlines, which cannot be embedded as TrueType.
                # Matplotlib 3.11 reads both settings for a PDF.
                mpl.rcParams.update({"pdf.fonttype": 3, "ps.fonttype": 3})
            for text in self.findobj(Text):
                text.set_parse_math(False)
            super().savefig(*args, **options)


def _minor(value: float, _: int | None) -> str:
    return f"{value:,g}" if f"{value:e}"[:3] in ("2.0", "5.0") else ""


def _legend_options(
    panels: Iterable[Axes], args: tuple[Any, ...], options: dict[str, Any]
) -> dict[str, Any]:
    """One entry a label, including those that Matplotlib would skip for their leading `_`."""
    if args or options.keys() & {"handles", "labels"}:
        return _LEGEND | options
    entries: dict[str, Any] = {}
    for axes in panels:
        artists: list[Any] = [*axes.lines, *axes.patches, *axes.collections, *axes.containers]
        for artist in artists:
            if not _UNLABELLED.fullmatch(label := str(artist.get_label() or "")):
                entries.setdefault(label, artist)
    return _LEGEND | options | {"handles": list(entries.values()), "labels": list(entries)}
