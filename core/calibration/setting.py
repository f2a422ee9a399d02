"""A detector's setting, and the order in which settings are preferred when data cannot decide."""

import math
from dataclasses import dataclass, fields
from typing import Any

# The choices of Wang et al. 2023 (section 2.3 and Table 6).
DEFAULT_NOISE = "word"
DEFAULT_BETA = (1e-4, 0.02)
DEFAULT_T = 700
DEFAULT_LAMBDA = 0.99


@dataclass(frozen=True)
class Setting:
    """What may differ between two forms of one detector. A part that does not apply is None."""

    noise: str | None = None
    beta: tuple[float, float] | None = None
    s: int | None = None
    t: int | None = None
    lam: float | None = None

    def preference(self) -> tuple[tuple[Any, ...], ...]:
        """A sort key that puts the defaults first: by noise, then β, s, t and λ."""
        return tuple(preference(part.name, getattr(self, part.name)) for part in fields(self))


def preference(part: str, value: Any) -> tuple[Any, ...]:
    """A sort key for one part of a setting: the nearer its default, the smaller.

    β is compared on a log scale. Of two values that are equally near, the smaller comes first.
    """
    if value is None:
        return (math.inf,)
    match part:
        case "noise":
            distance = float(value != DEFAULT_NOISE)
        case "beta":
            ends = zip(value, DEFAULT_BETA, strict=True)
            distance = sum(abs(math.log(max(end, 1e-300) / default)) for end, default in ends)
        case "s":
            distance = -value
        case "t":
            distance = abs(value - DEFAULT_T)
        case "lam":
            distance = abs(value - DEFAULT_LAMBDA)
        case _:
            raise ValueError(f"A setting has no part '{part}'.")
    return (round(distance, 9), value)
