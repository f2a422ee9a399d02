"""Two-sided 95% intervals."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit


class Estimate(NamedTuple):
    """A mean over seeds. What cannot be given is NaN."""

    mean: float
    low: float
    high: float
    seeds: int


def over_seeds(values: Iterable[float]) -> Estimate:
    """Student's interval, mean ± t(0.975, k − 1) · sd / √k, from one value a seed.

    NaN values are left out. Values that are all equal give no interval: one of width zero would
    claim a certainty that a few seeds cannot give.
    """
    known = np.sort([value for value in values if not math.isnan(value)])
    if len(known) == 0:
        return Estimate(math.nan, math.nan, math.nan, 0)
    mean = float(known.mean())
    if np.ptp(known) < 1e-9:
        return Estimate(mean, math.nan, math.nan, len(known))
    half = float(stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / math.sqrt(len(known)))
    return Estimate(mean, mean - half, mean + half, len(known))


def clopper_pearson(percent: float, rows: int) -> tuple[float, float]:
    """The exact binomial interval (Clopper and Pearson 1934) of a share of rows, in percent."""
    hits = round(percent * rows / 100)
    low = betaincinv(hits, rows - hits + 1, 0.025) if hits > 0 else 0.0
    high = betaincinv(hits + 1, rows - hits, 0.975) if hits < rows else 1.0
    return 100 * float(low), 100 * float(high)


def wilson_low(percent: float, rows: int) -> float:
    """The lower end of Wilson's (1927) interval. It rises with the score and with the rows."""
    share, weight = percent / 100, 1.96**2 / max(rows, 1)
    spread = math.sqrt(max(weight * share * (1 - share), 0) + weight**2 / 4)
    return 100 * (share + weight / 2 - spread) / (1 + weight)
