"""How the report treats a metric: its direction, its range, and how its scores are written.

Estimators work on *oriented* scores, which are the scores themselves where higher is better, and
their negatives where lower is. An oriented learning curve therefore always rises, and a positive
oriented difference is always an improvement. Tables, sentences and figures show plain scores.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from oodsweep.analysis.intervals import wilson_low
from oodsweep.core.metrics import Metric

_LINKS = {"logit": (logit, expit), "probit": (ndtri, ndtr)}
_MARGIN = 0.001
"""The ends of the range lie at infinity on logit and probit axes, so they are moved in by this."""


def twelve_digits(value: float) -> float:
    """Keep the twelve digits that CSV files have, before a value is rounded for people.

    Sums in different orders give 69.25 and 69.25000000000001, which must not be shown as 69.2 in
    one place and 69.3 in another.
    """
    return float(f"{value:.12g}")


@dataclass(frozen=True)
class Scale:
    """The scale of one metric. The default is that of accuracy.

    Attributes:
        title: The metric's name in a sentence.
        sign: 1 if higher is better, and -1 if lower is.
        range: The lowest and the highest possible score. Either may be infinite.
        axes: `logit`, `probit` or `linear`: where OOD against ID score is fitted with a line.
        point: What stands for one point of accuracy in margins, tolerances and rounding. It is a
            hundredth of the range, or of the largest score where the range has no end.
    """

    title: str = "accuracy"
    sign: int = 1
    range: tuple[float, float] = (0, 100)
    axes: str = "logit"
    point: float = 1.0

    @classmethod
    def of(cls, metric: Metric, axes: str = "logit", scores: Iterable[float] = ()) -> "Scale":
        """Make a metric's scale. One without ends has linear axes, and is sized by `scores`."""
        width = metric.range[1] - metric.range[0]
        if math.isinf(width):
            axes, width = "linear", max(map(abs, scores), default=0) or 1.0
        sign = 1 if metric.higher_is_better else -1
        return cls(metric.title, sign, metric.range, axes, width / 100)

    def orient(self, scores: Any) -> Any:
        """Turn scores into oriented scores, or oriented scores back into scores."""
        return self.sign * scores

    def span(self, *oriented: float) -> list[float]:
        """Turn the ends of an interval of oriented scores into scores, the lower first."""
        return [self.orient(end) for end in oriented][:: self.sign]

    @property
    def bounds(self) -> tuple[float, float]:
        """The worst and the best possible oriented score."""
        worst, best = self.span(*self.range)
        return worst, best

    def error(self, scores: Any, rows: Any) -> Any:
        """Estimate the standard error of a score from the number of rows alone.

        Within a range this is the largest error that a mean can have, which for a percentage is
        the binomial one. Without a range, rows are taken to vary by as much as their mean.
        """
        low, high = self.range
        variance = scores**2 if self.axes == "linear" else (scores - low) * (high - scores)
        return np.sqrt(np.maximum(variance, 0) / rows)

    def cautious(self, score: float, rows: int) -> float:
        """Return the oriented score that a score on so many rows reaches with 97.5% confidence."""
        if self.axes == "linear":
            return self.orient(score) - 1.96 * self.error(score, max(rows, 4))
        worst = self.bounds[0]
        return worst + self.point * wilson_low((self.orient(score) - worst) / self.point, rows)

    def to_axis(self, oriented: np.ndarray) -> np.ndarray:
        """Transform oriented scores to the axes on which lines are fitted."""
        if self.axes == "linear":
            return oriented
        shares = (oriented - self.bounds[0]) / (100 * self.point)
        return _LINKS[self.axes][0](np.clip(shares, _MARGIN, 1 - _MARGIN))

    def from_axis(self, values: np.ndarray) -> np.ndarray:
        """Undo `to_axis`."""
        if self.axes == "linear":
            return values
        return self.bounds[0] + 100 * self.point * _LINKS[self.axes][1](values)

    def limits(self, low: float, high: float, margin: float) -> tuple[float, float]:
        """Return the limits of a figure's axis for scores from `low` to `high`.

        The `margin` on each side is a share of their spread, but it ends just beyond the range.
        """
        pad = max(margin * (high - low), self.point / 2)
        beyond = 0 if self.axes == "linear" else self.point
        return max(low - pad, self.range[0] - beyond), min(high + pad, self.range[1] + beyond)

    def show(self, score: float) -> str:
        """Write a score to about a tenth of a point, such as `81.3` or `0.427`."""
        return f"{twelve_digits(score):z.{self.decimals}f}"

    def show_difference(self, difference: float) -> str:
        """Write a difference with its sign, and with one more digit if it is below a point."""
        difference = twelve_digits(difference)
        return f"{difference:+z.{self.decimals + (abs(difference) < self.point)}f}"

    def if_percent(self, unit: str) -> str:
        """Return a unit such as ` points` or ` (%)` if scores are percentages, and else nothing."""
        return unit if self.range[1] == 100 else ""

    @property
    def better(self) -> str:
        """The word for the better of two scores."""
        return "higher" if self.sign > 0 else "lower"

    @property
    def decimals(self) -> int:
        """How many decimals show a tenth of a point."""
        return max(0, 1 - math.floor(math.log10(self.point)))


PERCENT = Scale()
