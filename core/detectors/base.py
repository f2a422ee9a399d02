"""The interface of a detector: a weighted sum of signals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from oodsweep.core.columns import Columns
from oodsweep.core.detectors.settings import DiffusionSettings
from oodsweep.core.model_config import Probe
from oodsweep.core.schema import Schema, key_of


class Signal(Schema):
    """One number an example, higher for OOD, from a probe's outputs. Needs no torch.

    Outputs always hold `text` and `label` too.
    """

    version: ClassVar[int] = 1
    """Part of every key: raise it when a change alters scores."""
    reference: ClassVar[Literal["train", "dev"] | None] = None
    """The ID split that `fit` is given."""

    probe: Probe | None = None
    pretrained: bool = False
    """Whether the probe runs on the model as it was before training."""

    def fit(self, reference: Columns) -> Columns:
        """The statistics that `score` needs."""
        return {}

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        raise NotImplementedError

    def score_reference(self, fitted: Columns, reference: Columns) -> np.ndarray:
        """Scores of the very rows that were fitted."""
        return self.score(fitted, reference)

    @property
    def key(self) -> str:
        return f"{type(self).__name__}-{key_of(self.version, self)[:12]}"


@dataclass(frozen=True)
class Variant:
    """One setting of a detector."""

    terms: list[tuple[Signal, float]]
    t: int | None = None
    lam: float | None = None
    standardise: bool = False


@dataclass(frozen=True)
class Detector:
    method: str | None
    """The training that it needs, which it shares with others. None if it needs no model."""
    variants: Callable[[DiffusionSettings], list[Variant]]

    @classmethod
    def of(cls, method: str | None, signal: Signal) -> "Detector":
        """A detector that is one signal, with nothing to choose."""
        return cls(method, lambda _: [Variant([(signal, 1.0)])])
