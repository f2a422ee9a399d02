"""How fast a device works, in the two units that work is counted in."""

from dataclasses import dataclass
from typing import NamedTuple


class Work(NamedTuple):
    flops: float = 0.0
    """Of large matrix products, with other arithmetic counted at its cost in those."""
    calls: float = 0.0
    """Of small tensor operations, whose time does not depend on their size."""

    def plus(self, other: "Work") -> "Work":
        return Work(self.flops + other.flops, self.calls + other.calls)

    def times(self, factor: float) -> "Work":
        return Work(factor * self.flops, factor * self.calls)


@dataclass(frozen=True)
class Speed:
    flops: float
    calls: float
    """Both a second."""

    def seconds(self, work: Work) -> float:
        return work.flops / self.flops + work.calls / self.calls

    def shared_by(self, devices: float) -> "Speed":
        """On several cores or GPUs, or on a part of one."""
        return Speed(self.flops * devices, self.calls)


TYPICAL_CORE = Speed(flops=70e9, calls=150e3)
TYPICAL_GPU = Speed(flops=60e12, calls=150e3)
"""An assumption: a fifth of an A100's peak in bf16. No GPU has been measured."""
