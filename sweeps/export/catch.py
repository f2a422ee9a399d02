"""What a card says of the unknown texts that an export would catch, and how sure that is.

Texts of one class are caught or missed together, so the uncertainty comes from which classes turn
up, far more than from the number of rows.
"""

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri, stdtrit

from oodsweep.analysis.intervals import clopper_pearson

NEW_CLASSES = 10
"""The number of new classes whose pooled catch the interval predicts."""


def catch_interval(is_caught: np.ndarray, classes: np.ndarray) -> tuple[float, float]:
    """A 95% prediction interval for the percentage caught of `NEW_CLASSES` further classes.

    It is the exact binomial interval for an effective number of rows, which is lower than the real
    one as far as classes differ and are few. That is the usual interval for a clustered sample.

    Args:
        is_caught: For each row that played the unknown, whether the threshold rejected it.
        classes: Each row's class. There must be at least two.
    """
    by_class = pd.Series(is_caught).groupby(classes).agg(["sum", "size"])
    share, count = float(is_caught.mean()), len(by_class)
    residuals = (by_class["sum"] - share * by_class["size"]) / by_class["size"].mean()
    if_independent = share * (1 - share) / len(is_caught)
    design_effect = residuals.var() / count / if_independent if if_independent else 1
    rows = len(is_caught) / max(1, design_effect)
    rows /= 1 + count / NEW_CLASSES  # The new classes are a sample too.
    rows *= (ndtri(0.975) / stdtrit(count - 1, 0.975)) ** 2
    hits, misses = share * rows, (1 - share) * rows
    low = betaincinv(hits, misses + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, misses, 0.975) if misses else 1
    return 100 * float(low), 100 * float(high)


def new_classes_sentence(is_caught: np.ndarray, classes: np.ndarray) -> str:
    """Say what is caught of new classes. The arguments are those of `catch_interval`."""
    by_class = 100 * pd.Series(is_caught).groupby(classes).mean()
    mean = f"It would catch about {100 * is_caught.mean():.0f}% of the texts of new classes"
    if len(by_class) < 2:
        return f"{mean}, judging by a single class. Another may differ by any amount."
    low, high = catch_interval(is_caught, classes)
    return (
        f"{mean} that are as close to the known ones as those are to each other. Over any "
        f"{NEW_CLASSES} such classes, expect {low:.0f}% to {high:.0f}% (95% prediction interval). "
        f"Of the {len(by_class):,} classes that were tried, single ones gave "
        f"{by_class.min():.0f}% to {by_class.max():.0f}%."
    )


def unknown_rows_sentence(is_caught: np.ndarray) -> str:
    """Say what is caught of the rows that the user labelled as none of the classes."""
    percent = 100 * float(is_caught.mean())
    low, high = clopper_pearson(percent, len(is_caught))
    return (
        f"Of the rows labelled as none of the classes, it catches {is_caught.sum():,} of "
        f"{len(is_caught):,} without having learnt the row itself: {percent:.0f}% (95% interval "
        f"{low:.0f}% to {high:.0f}%)."
    )
