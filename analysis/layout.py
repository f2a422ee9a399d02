"""What a user may choose about the report's figures and LaTeX tables, to fit them into a paper."""

from collections.abc import Iterable
from dataclasses import dataclass

from oodsweep.core.errors import InputError, suggest

FONT_SIZE = 9
"""The default size of text, in points."""


@dataclass(frozen=True)
class Layout:
    """The options of `oodsweep report`. None of them changes a number or a CSV file.

    Attributes:
        width: The width of every figure, and the most that a LaTeX table takes, in inches. If it
            is None, each figure has the width that suits it.
        font_size: The size of their text, in points.
        order: The series or detectors that come first in legends and in LaTeX tables.

    Raises:
        InputError: If the font size is out of range, or the width has no room for such text.
    """

    width: float | None = None
    font_size: float = FONT_SIZE
    order: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 6 <= self.font_size <= 14:
            raise InputError(f"The font size is in points, from 6 to 14, not {self.font_size:g}.")
        least = round(0.28 * self.font_size, 1)
        if self.width is not None and not least <= self.width <= 20:
            raise InputError(
                f"The width is in inches, from {least:g} to 20 at a font size of "
                f"{self.font_size:g}, not {self.width:g}. A column of an ACL paper is 3.03."
            )

    def check_order(self, names: Iterable[str]) -> None:
        """Refuse an `order` with a name that is not among the run's series or detectors."""
        known = list(dict.fromkeys(names))
        for name in self.order:
            if name not in known:
                raise InputError(
                    f"The order has '{name}', which is no series or detector of this run. "
                    f"{suggest(name, known)}"
                )

    def place(self, *names: str) -> int:
        """Return the key by which to sort a series that goes by any of these names."""
        places = (self.order.index(name) for name in names if name in self.order)
        return min(places, default=len(self.order))


DEFAULT_LAYOUT = Layout()
