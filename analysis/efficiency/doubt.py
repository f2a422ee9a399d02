"""A reason to doubt the numbers of an efficiency study."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from oodsweep.analysis.prose import listed


class Doubt(NamedTuple):
    gist: str
    """A clause for the page's first screen."""
    detail: str
    remedy: str

    @property
    def warning(self) -> str:
        return f"{self.detail} {self.remedy}"


def places(cells: Iterable[tuple[str, str, int]]) -> str:
    """`bert on sst2 with 32 and 128 examples`, for each ID set and series among them."""
    sizes = defaultdict(set)
    for id, series, size in cells:
        sizes[id, series].add(size)
    return "; ".join(
        f"{series} on {id} with "
        + (f"{listed(f'{n:,}' for n in sorted(own))} examples" if any(own) else "no training")
        for (id, series), own in sorted(sizes.items())
    )
