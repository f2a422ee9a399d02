"""How many examples a series needs for an ID score, in one seed."""

import numpy as np


class LearningCurve:
    """ID score against log size: made non-decreasing by isotonic regression, then interpolated."""

    def __init__(self, sizes: np.ndarray, scores: np.ndarray) -> None:
        from scipy.optimize import isotonic_regression

        order = np.argsort(sizes)
        self.log_sizes = np.log(sizes[order])
        self.scores = isotonic_regression(scores[order]).x
        self.low, self.high = float(self.scores[0]), float(self.scores[-1])

    def log_examples(self, score: float) -> float:
        """The log of the smallest size at which the curve reaches a score within its range."""
        after = int(np.searchsorted(self.scores, score))
        if after == 0:
            return float(self.log_sizes[0])
        segment = slice(after - 1, after + 1)
        return float(np.interp(score, self.scores[segment], self.log_sizes[segment]))


def mean_log_ratio(baseline: LearningCurve, other: LearningCurve, low: float, high: float) -> float:
    """The mean of log(n_baseline(a) / n_other(a)) over ID scores a from `low` to `high`.

    The integrand is linear between the two curves' scores, so the midpoint rule is exact.
    """
    if low == high:
        return baseline.log_examples(low) - other.log_examples(low)
    knots = np.unique(np.clip([*baseline.scores, *other.scores], low, high))
    middles = (knots[:-1] + knots[1:]) / 2
    gaps = [baseline.log_examples(score) - other.log_examples(score) for score in middles]
    return float(np.average(gaps, weights=np.diff(knots)))
