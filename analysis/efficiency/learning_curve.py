"""How many examples a series needs for an ID score, between the sizes that were measured."""

import numpy as np


class LearningCurve:
    """ID score against log size: made non-decreasing by isotonic regression, then interpolated.

    `scores` has a row for each replicate, and a column for each of the rising `sizes`.
    """

    def __init__(self, sizes: np.ndarray, scores: np.ndarray) -> None:
        self.log_sizes = np.log(sizes)
        self.scores = isotonic(scores)
        self.low, self.high = self.scores[:, 0], self.scores[:, -1]

    def mean_log_examples(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The mean, over scores from `low` to `high`, of the log of the first size to reach them.

        Each step between two sizes adds its length, times the share of it that is needed.
        """
        start, end = self.scores[:, :-1], self.scores[:, 1:]
        low, high = low[:, None], high[:, None]
        rise, span = np.maximum(end - start, 1e-12), np.maximum(high - low, 1e-12)
        first, last = np.clip(low, start, end), np.clip(high, start, end)
        within = (last - first) * ((first + last) / 2 - start) / rise
        beyond = np.maximum(high - np.maximum(low, end), 0)
        at_one_score = np.clip((low - start) / rise, 0, 1)
        shares = np.where(high - low > 1e-9, (within + beyond) / span, at_one_score)
        return self.log_sizes[0] + shares @ np.diff(self.log_sizes)


def isotonic(scores: np.ndarray) -> np.ndarray:
    """The isotonic regression of each row: max over i ≤ k of min over j ≥ k of mean(y[i..j])."""
    fitted = np.full(scores.shape, -np.inf)
    for first in range(scores.shape[1]):
        means = np.cumsum(scores[:, first:], axis=1) / np.arange(1, scores.shape[1] - first + 1)
        least = np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
        fitted[:, first:] = np.maximum(fitted[:, first:], least)
    return fitted
