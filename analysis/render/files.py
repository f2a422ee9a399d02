"""Renders tables and figures, and writes their files."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl

from oodsweep.analysis.content import Plot, Section, Table
from oodsweep.analysis.layout import DEFAULT_LAYOUT, Layout
from oodsweep.analysis.paper_table import PaperTable
from oodsweep.analysis.prose import listed
from oodsweep.analysis.render.index import replace_files
from oodsweep.analysis.render.latex import to_latex
from oodsweep.analysis.render.spreadsheet import to_csv


@dataclass(frozen=True)
class Rendered:
    """A table or figure with the bytes of its files. The page embeds these."""

    item: Table | Plot | PaperTable
    files: dict[str, bytes]
    """By path from the output folder. The CSV or the PNG comes first."""


def render(sections: Iterable[Section], layout: Layout = DEFAULT_LAYOUT) -> list[list[Rendered]]:
    """Render every item in memory, and return them section by section."""
    taken: set[str] = set()
    return [[_render(item, layout, taken) for item in section.items] for section in sections]


def write_files(folder: Path, rendered: list[list[Rendered]], index_name: str) -> list[str]:
    """Write the rendered files, and remove those that only an earlier call wrote.

    Args:
        folder: Where `tables/` and `figures/` go.
        rendered: What `render` returned.
        index_name: The file in `folder` that lists what earlier calls wrote.

    Returns:
        A warning if outdated files stay because the user may have changed them.
    """
    files = {name: data for part in rendered for one in part for name, data in one.files.items()}
    left = replace_files(folder, files, index_name)
    return [
        f"These files belong to an earlier version of the study: {listed(left, most=20)}. They "
        "may hold your own changes, so delete or rename them yourself."
    ] * bool(left)


def _render(item: Table | Plot | PaperTable, layout: Layout, taken: set[str]) -> Rendered:
    if isinstance(item, Table):
        return Rendered(item, {_free_name("tables", item.name, ".csv", taken): to_csv(item.frame)})
    if isinstance(item, PaperTable):
        files = {}
        for number, part in enumerate(to_latex(item, layout), 1):
            name = item.name if number == 1 else f"{item.name}-part{number}"
            files[_free_name("tables", name, ".tex", taken)] = part
        return Rendered(item, files)
    stem = _free_name("figures", item.name, ".png", taken).removesuffix(".png")
    png, pdf = io.BytesIO(), io.BytesIO()
    item.figure.savefig(png, format="png", pil_kwargs={"compress_level": 4})
    with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        item.figure.set_layout_engine(None)  # The PDF keeps the layout that the PNG found.
    item.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Rendered(item, {f"{stem}.png": png.getvalue(), f"{stem}.pdf": pdf.getvalue()})


def _free_name(folder: str, name: str, suffix: str, taken: set[str]) -> str:
    """Make a path that is safe and unused on every file system, even one that ignores case."""
    slug = re.sub(r"[^\w-]+", "_", name).encode()[:120].decode(errors="ignore").strip("-")
    stem = f"{folder}/{slug or 'unnamed'}"
    path, number = f"{stem}{suffix}", 1
    while path.casefold() in taken:
        number += 1
        path = f"{stem}-{number}{suffix}"
    taken.add(path.casefold())
    return path
