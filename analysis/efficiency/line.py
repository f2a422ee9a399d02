"""A series' line of OOD score against ID score (Taori et al. 2020; Miller et al. 2021)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

_LINKS = {"logit": (logit, expit), "probit": (ndtri, ndtr)}
_MARGIN = 0.001
"""Scores of 0 and 100 lie at infinity on these axes, so they are moved in by this share."""


def to_axis(percent: np.ndarray, axes: str) -> np.ndarray:
    return _LINKS[axes][0](np.clip(percent / 100, _MARGIN, 1 - _MARGIN))


def from_axis(values: np.ndarray, axes: str) -> np.ndarray:
    return 100 * _LINKS[axes][1](values)


@dataclass(frozen=True)
class Line:
    """g(OOD) = intercept + slope · g(ID), with g the logit or the probit."""

    intercept: float
    slope: float
    axes: str
    low: float
    high: float
    """The ID scores that it was fitted on run from `low` to `high`."""

    def predict(self, id_scores: np.ndarray) -> np.ndarray:
        return from_axis(self.intercept + self.slope * to_axis(id_scores, self.axes), self.axes)


def fit_line(id_scores: np.ndarray, ood_scores: np.ndarray, axes: str) -> Line | None:
    """Least squares, or None without two different ID scores."""
    x, y = to_axis(id_scores, axes), to_axis(ood_scores, axes)
    if len(x) < 2 or np.ptp(x) < 1e-9:
        return None
    slope = float((x - x.mean()) @ (y - y.mean()) / np.sum((x - x.mean()) ** 2))
    intercept = float(y.mean() - slope * x.mean())
    return Line(intercept, slope, axes, float(id_scores.min()), float(id_scores.max()))
