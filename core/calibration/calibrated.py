"""A detector with everything fixed that it needs to score and judge a text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from oodsweep.core.calibration.setting import Setting
from oodsweep.core.calibration.stored_scores import ScorerKey, StoredScores

BASELINES = ("length", "unigram")
"""Detectors that show when a benchmark is trivial. They never join the ensemble."""
ENSEMBLE = "ensemble"

Reason = Literal["ood_dev", "tie", "default", "only"]


@dataclass(frozen=True)
class Term:
    """weight × (scorer − mean) / scale. Mean and scale come from ID dev, or are 0 and 1 if raw."""

    cell: str
    scorer: str
    weight: float
    mean: float = 0.0
    scale: float = 1.0

    @property
    def key(self) -> ScorerKey:
        return (self.cell, self.scorer)


@dataclass(frozen=True)
class Member:
    """A detector offered to the ensemble, and the weight of its standardised score, maybe 0."""

    model: str
    detector: str
    setting: Setting
    weight: float


@dataclass(frozen=True)
class Calibrated:
    """f(x) = Σ terms, with x taken for OOD when f(x) > γ (Wang et al. 2023, equations 14, 16)."""

    id: str
    model: str
    detector: str
    size: int
    seed: int
    cell: str | None
    """The cell whose scorers it uses; None for the ensemble, which uses several."""
    setting: Setting
    terms: tuple[Term, ...]
    dev_auroc: float | None
    """ID dev against `ood_dev`, or against the classes drawn to choose with. None without both."""
    threshold: float
    """γ, which accepts the study's `acceptance` percent of ID dev."""
    reason: Reason | None = None
    """Why it was selected: it won on `ood_dev`; it shared first place there and is nearest the
    defaults; there is no `ood_dev`; or there was nothing to choose. None if it was not selected."""
    members: tuple[Member, ...] = ()
    chosen_with: "Calibrated | None" = None
    """Where classes are drawn, the same setting on the draw that it was chosen with."""

    @property
    def selected(self) -> bool:
        """True for exactly one setting of each (id, model, detector, size, seed)."""
        return self.reason is not None

    def combine(self, raw: Mapping[ScorerKey, ArrayLike]) -> np.ndarray:
        """Scores from raw scorers, by (cell name, scorer key)."""
        return weighted_sum(self.terms, raw)

    def scores(self, scorers: StoredScores, split: str) -> np.ndarray:
        """Scores on a stored split such as `sst2/test`."""
        return self.combine({term.key: scorers.read(term.key, split) for term in self.terms})


def weighted_sum(terms: Sequence[Term], raw: Mapping[ScorerKey, ArrayLike]) -> np.ndarray:
    """Σ weight × (scorer − mean) / scale, row by row, so that no row depends on the others."""
    parts = [
        term.weight * (np.asarray(raw[term.key], dtype=np.float64) - term.mean) / term.scale
        for term in terms
    ]
    if len(shapes := {part.shape for part in parts}) != 1:
        raise ValueError(f"The scorers must have one shape, not {sorted(shapes)}.")
    return sum(parts[1:], start=parts[0])


def mean_and_scale(scores: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation; scale 1 for a constant, whose deviation is only rounding."""
    mean, deviation = float(scores.mean()), float(scores.std())
    return mean, deviation if deviation > 1e-12 * abs(mean) else 1.0
