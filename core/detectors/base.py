"""The interface of a detector: a weighted sum of scorers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from oodsweep.core.columns import Columns
from oodsweep.core.detectors.settings import DiffusionSettings
from oodsweep.core.model_config import OutputSpec
from oodsweep.core.schema import Schema, key_of, stored_as


class Scorer(Schema):
    """One number an example, higher for OOD, from a pass's outputs. Needs no torch.

    Outputs always hold `text` and `label` too.
    """

    version: ClassVar[int] = 1
    """Part of every key: raise it when a change alters scores."""
    reference: ClassVar[Literal["train", "dev"] | None] = None
    """The ID split that `fit` is given."""

    spec: OutputSpec | None = stored_as("probe", default=None)
    pretrained: bool = False
    """Whether the pass runs on the model as it was before training."""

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

    terms: list[tuple[Scorer, float]]
    t: int | None = None
    lam: float | None = None
    standardise: bool = False


@dataclass(frozen=True)
class Detector:
    method: str | None
    """The training that it needs, which it shares with others. None if it needs no model."""
    variants: Callable[[DiffusionSettings], list[Variant]]

    @classmethod
    def of(cls, method: str | None, scorer: Scorer) -> "Detector":
        """A detector that is one scorer, with nothing to choose."""
        return cls(method, lambda _: [Variant([(scorer, 1.0)])])
