"""The files of tables and figures, and the removal of those that are no longer current."""

import contextlib
import io
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl

from oodsweep.analysis.content import Plot, Section, Table
from oodsweep.analysis.render.latex import to_latex
from oodsweep.analysis.render.spreadsheet import to_csv
from oodsweep.core.schema import digest_of
from oodsweep.core.store import write_atomically

_OURS = re.compile(r"(tables|figures)/[\w-]+\.(csv|tex|png|pdf)")


@dataclass(frozen=True)
class Rendered:
    item: Table | Plot
    files: dict[str, bytes]
    """By path from the output folder. The CSV or the PNG comes first."""


def render(sections: Iterable[Section]) -> list[list[Rendered]]:
    """The files of every item, section by section."""
    taken: set[str] = set()
    return [[_render(item, taken) for item in section.items] for section in sections]


def write_files(folder: Path, rendered: list[list[Rendered]], index_name: str) -> None:
    """Write the files, and remove those that an earlier call wrote and this one does not.

    The index holds the digests of what was written. A file with other content is the user's.
    """
    files = {name: data for part in rendered for one in part for name, data in one.files.items()}
    index = folder / index_name
    earlier = _read_index(index)
    current = {(name, digest_of(data)) for name, data in files.items()}
    # Listed before they are written, so that an interruption leaves no file unaccounted for.
    write_atomically(index, json.dumps(sorted(earlier | current)).encode())
    for name, digest in earlier:
        with contextlib.suppress(OSError):
            if name not in files and digest_of((folder / name).read_bytes()) == digest:
                (folder / name).unlink()
    for name, data in files.items():
        write_atomically(folder / name, data)
    write_atomically(index, json.dumps(sorted(current)).encode())


def _read_index(path: Path) -> set[tuple[str, str]]:
    try:
        entries = json.loads(path.read_bytes())
        return {(name, str(digest)) for name, digest in entries if _OURS.fullmatch(name)}
    except (OSError, ValueError, TypeError):
        return set()


def _render(item: Table | Plot, taken: set[str]) -> Rendered:
    if isinstance(item, Table):
        stem = _free_name("tables", item.name, taken)
        files = {f"{stem}.csv": to_csv(item.frame)}
        if item.latex:
            files[f"{stem}.tex"] = to_latex(item.frame, item.caption)
        return Rendered(item, files)
    stem = _free_name("figures", item.name, taken)
    png, pdf = io.BytesIO(), io.BytesIO()
    item.figure.savefig(png, format="png", pil_kwargs={"compress_level": 4})
    with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        item.figure.set_layout_engine(None)  # The PDF keeps the layout that the PNG found.
    item.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Rendered(item, {f"{stem}.png": png.getvalue(), f"{stem}.pdf": pdf.getvalue()})


def _free_name(folder: str, name: str, taken: set[str]) -> str:
    """A name that is safe on every file system, including those that ignore case."""
    slug = re.sub(r"[^\w-]+", "_", name).encode()[:120].decode(errors="ignore").strip("-")
    stem = first = f"{folder}/{slug or 'unnamed'}"
    number = 1
    while stem.casefold() in taken:
        number += 1
        stem = f"{first}-{number}"
    taken.add(stem.casefold())
    return stem
