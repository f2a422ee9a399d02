"""A table as a paper prints it: methods by sets, with the best in bold.

An analysis lists the table's entries, and `render.latex` arranges them within a page.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from oodsweep.analysis.scale import PERCENT, Scale
from oodsweep.core.storage.manifest import Manifest

SPREAD = "Means over seeds, ± their standard deviation where there are several."
BOLD = "The best of each column is in bold."


@dataclass(frozen=True)
class Cell:
    """What one cell says. All strings are plain text.

    Attributes:
        text: A rounded number, or words.
        note: What follows it in smaller type, such as `±0.4`.
        merit: The cells with the highest merit in a block's column are bold. A cell with None
            does not compete.
        is_prose: Whether the text is a sentence, which is wrapped, and in which words between
            `«` and `»` are underlined.
    """

    text: str
    note: str = ""
    merit: float | None = None
    is_prose: bool = False


Entry = tuple[str, str, str, Cell | None]
"""The title of a block of rows, the row's name, the column's heading, and what stands there."""


@dataclass(frozen=True)
class PaperTable:
    """A table that is written as `tables/<name>.tex`.

    Attributes:
        name: The file's name.
        caption: A caption for the paper, which the file has as a comment.
        stub: The heading of the first column, which names the rows.
        entries: The cells. Blocks, rows and columns are in the order of their first entry.
    """

    name: str
    caption: str
    stub: str
    entries: list[Entry]


def score(
    mean: float, deviation: float = math.nan, scale: Scale = PERCENT, ranked: bool = True
) -> Cell | None:
    """Make the cell of a mean and its standard deviation. Means that print alike are tied."""
    if pd.isna(mean):
        return None
    text, note = scale.show(mean), "" if pd.isna(deviation) else f"±{scale.show(deviation)}"
    return Cell(text, note, scale.orient(float(text)) if ranked else None)


def name_for(name: str, id_set: object, id_sets: Iterable[object]) -> str:
    """Name a table of one ID set: `scores`, or `scores-sst2` if the study has several."""
    return name if len(set(id_sets)) == 1 else f"{name}-{id_set}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def datasets_table(manifest: Manifest) -> PaperTable:
    """Tabulate each set's rows and their length (Wang et al. 2023, Table 1)."""
    caption = (
        "The rows of each data set, and the median length of its test texts in words. The counts "
        "include any test rows that the scores leave out because they repeat training text."
    )
    if any(cell.role for cell in manifest.cells):
        caption += " Each seed holds out other classes, and so uses only a part of these rows."
    return PaperTable("datasets", caption, "Data set", list(_dataset_entries(manifest)))


def _dataset_entries(manifest: Manifest) -> Iterator[Entry]:
    own_names = {pairing.data: pairing.ood for pairing in manifest.pairings}
    tests = {name: name.removesuffix("/test") for name in manifest.splits if name.endswith("/test")}
    for test, name in (tests | own_names).items():
        prefix = test.removesuffix("test")
        for heading, split in {"Train": f"{prefix}train", "Dev": f"{prefix}dev"}.items():
            found = manifest.splits.get(split)
            yield "", name, heading, Cell(f"{found.rows:,}") if found else None
        yield "", name, "Test", Cell(f"{manifest.splits[test].rows:,}")
        if test in manifest.audit:
            yield "", name, "Median words", Cell(f"{manifest.audit[test].words['median']:,}")
