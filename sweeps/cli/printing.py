"""Text and tables on the terminal. Users' text is never read as markup or control codes."""

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from oodsweep.analysis.prose import counted as counted

if TYPE_CHECKING:
    import pandas as pd

_UNWRAPPED = 250
"""The width of output that goes to a file or a pipe, wide enough for any table."""


def console(*, errors: bool = False) -> Console:
    """A console on standard output, or with `errors` on standard error."""
    stream = sys.stderr if errors else sys.stdout
    width = None if stream.isatty() else _UNWRAPPED
    return Console(stderr=errors, markup=False, highlight=False, emoji=False, width=width)


def plain(value: object) -> str:
    """A value as text, without the control characters that a terminal would act on."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(value))


def say(text: str = "", label: str = "", style: str = "", *, errors: bool = False) -> None:
    """Print a line.

    On a terminal, text that ends as a sentence does is wrapped between words. Anything else, such
    as a path or a command, stays on one line so that it can be copied.

    Args:
        text: What to print.
        label: A word to put before it, such as `Warning`.
        style: The label's style in `rich`, such as `bold red`.
        errors: Whether to print to standard error.
    """
    screen, line = (
        console(errors=errors),
        Text.assemble((label and f"{label}: ", style), plain(text)),
    )
    is_prose = screen.file.isatty() and text.endswith((".", "?"))
    screen.print(line, soft_wrap=not is_prose)


def warn(warnings: Iterable[str], notes: Iterable[str] = (), *, errors: bool = False) -> None:
    """Print any notes, and then each distinct warning. With `errors`, on standard error."""
    for note in notes:
        say(note, errors=errors)
    for warning in dict.fromkeys(warnings):
        say(warning, "Warning", "yellow", errors=errors)


def show_table(frame: "pd.DataFrame", most: int = 30, floats: str = ".4g") -> None:
    """Print a frame's first `most` rows as a table, with its floats in the given format."""
    if frame.empty:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name, kind in frame.dtypes.items():
        side = "right" if kind.kind in "iuf" else "left"
        table.add_column(Text(plain(name)), justify=side, overflow="fold")  # type: ignore[arg-type]
    for row in frame.head(most).astype(object).fillna("").itertuples(index=False):
        table.add_row(*(Text(f"{v:{floats}}" if isinstance(v, float) else plain(v)) for v in row))
    console().print(table)
    if len(frame) > most:
        say(f"... and {len(frame) - most:,} more rows.")


def duration(seconds: float) -> str:
    """Such as `42 s`, `3 min 05 s` or `2 h 10 min`."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"
