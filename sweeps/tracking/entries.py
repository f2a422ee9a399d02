"""An MLflow run as plain values, and the difference between what one holds and should hold."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

KEY_TAG = "oodsweep.key"
CURVES = ("train_loss", "dev_score")
"""A trial's metrics by step."""


@dataclass(frozen=True)
class Input:
    """A data set that a run used. Name and digest identify it."""

    name: str
    digest: str
    source: str = field(default="", compare=False)
    rows: int = field(default=0, compare=False)
    context: str = field(default="", compare=False)


@dataclass
class Entry:
    """Times are in milliseconds since 1970."""

    name: str
    status: str
    started: int
    ended: int | None
    tags: dict[str, str]
    """An empty text removes a tag."""
    params: dict[str, str] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    curves: dict[str, dict[int, float]] = field(default_factory=dict)
    inputs: list[Input] = field(default_factory=list)
    id: str = ""
    """Empty until the run exists."""

    @property
    def key(self) -> str:
        return self.tags[KEY_TAG]

    def points(self) -> list[tuple[str, float, int]]:
        """Every metric's name, value and step."""
        points = [(name, value, 0) for name, value in self.scores.items()]
        for name, curve in self.curves.items():
            points += [(name, value, step) for step, value in curve.items()]
        return points

    def change_from(self, held: "Entry") -> "Entry | None":
        """What must be written to turn `held` into this. MLflow cannot change a parameter."""
        change = replace(
            self,
            id=held.id,
            tags={
                name: text for name, text in self.tags.items() if held.tags.get(name, "") != text
            },
            params={name: text for name, text in self.params.items() if name not in held.params},
            scores={n: v for n, v in self.scores.items() if not _same(held.scores.get(n), v)},
            inputs=[each for each in self.inputs if each not in held.inputs],
        )
        moved = (self.name, self.status, self.ended) != (held.name, held.status, held.ended)
        added = change.tags or change.params or change.points() or change.inputs
        return change if moved or added else None

    def after(self, change: "Entry") -> "Entry":
        return replace(
            change,
            tags=self.tags | change.tags,
            params=self.params | change.params,
            scores=self.scores | change.scores,
            curves={},
            inputs=[*self.inputs, *change.inputs],
        )


class Backend(Protocol):
    """Where an experiment's runs are kept."""

    def read(self) -> Iterable[Entry]:
        """Every run that is not deleted. `scores` has each metric's latest value."""

    def steps(self, run_id: str, metric: str) -> set[int]:
        """Where a curve has points."""

    def write(self, changes: Sequence[Entry]) -> None:
        """Add to these runs. Those without an id are created, and given one."""


def _same(held: float | None, value: float) -> bool:
    return held is not None and (held == value or (math.isnan(held) and math.isnan(value)))
