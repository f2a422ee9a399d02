"""What an analysis contributes to the report. All strings are plain text, escaped on writing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:  # Every command imports this module, and matplotlib takes most of a second.
    from matplotlib.figure import Figure

    from oodsweep.analysis.paper_table import PaperTable


@dataclass(frozen=True)
class Table:
    """A table of the report. An analysis makes it, and `render` writes it as CSV and HTML."""

    name: str
    """Written as `tables/<name>.csv`."""
    frame: pd.DataFrame
    caption: str
    shown: bool = True
    """Whether the page shows it at once, or folded."""
    leading: tuple[str, ...] = ()
    """Columns that the page shows first, so that a phone's screen has the scores."""
    csv_only: tuple[str, ...] = ()
    """Columns that the page leaves out, as they repeat another."""


@dataclass(frozen=True)
class Plot:
    """A figure of the report. An analysis makes it, and `render` writes it as PNG and PDF."""

    name: str
    """Written as `figures/<name>.png` and `.pdf`, after being made safe as a file name."""
    figure: "Figure"
    caption: str


@dataclass(frozen=True)
class Section:
    """A part of the page that folds: a title, an introduction, and its tables and figures."""

    title: str
    text: str = ""
    items: "Sequence[Table | Plot | PaperTable]" = ()


@dataclass(frozen=True)
class Summary:
    """The page's first screen: a few short sentences in each part, about 120 words in all."""

    answer: list[str] = field(default_factory=list)
    certainty: list[str] = field(default_factory=list)
    """How sure the answer is: what its intervals allow for, and the strongest reason for doubt."""
    next_steps: list[str] = field(default_factory=list)
    figure: str | None = None
    """The name of one `Plot` of the sections, which is shown here too."""


@dataclass
class Content:
    """All that an analysis has to say about a run. `write_report` joins several into one."""

    summary: Summary = field(default_factory=Summary)
    findings: list[str] = field(default_factory=list)
    """Every result, in plain sentences."""
    sections: list[Section] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """One for each kind of doubt, naming all the places where it applies."""
    decimals: int = 2
    """How many decimals the page's tables show."""
    headline: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A small table of the best models, ready to print, for the terminal's closing summary."""


def frames_of(sections: Iterable[Section]) -> dict[str, pd.DataFrame]:
    """Return the frames of the sections' tables, by name."""
    items = (item for section in sections for item in section.items)
    return {item.name: item.frame for item in items if isinstance(item, Table)}


def latex_section(tables: "Sequence[PaperTable]") -> Section:
    """Wrap the LaTeX tables that have anything to show."""
    text = (
        "LaTeX files to `\\input`, which need the package `booktabs`. `oodsweep report` sets their "
        "width, font size and order of rows, and those of the figures."
    )
    filled = [table for table in tables if any(cell for *_, cell in table.entries)]
    return Section("Tables for a paper", text, filled)


def repeats_section(frame: pd.DataFrame) -> Section:
    """Wrap a table of scores with and without repeated test rows. It is empty if there are none."""
    text = (
        "A test row whose text is in the training or dev data counts in no other table, as a model "
        "may have memorised it. Published figures usually include such rows."
    )
    table = Table("repeated_rows", frame, "Scores without and with them, as means over seeds.")
    return Section("Repeated test rows", text, [table] if len(frame) else [])
