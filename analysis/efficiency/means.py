"""Scores as means over seeds."""

import math

import numpy as np
import pandas as pd

from oodsweep.analysis.efficiency.pool import without_repeats
from oodsweep.analysis.intervals import over_seeds


def seed_means(frame: pd.DataFrame, key: list[str], prefixes: list[str]) -> pd.DataFrame:
    """For each `<prefix>score`: its mean, standard deviation and t-interval, cut to 0 to 100.

    A zero-shot result counts as one seed.
    """
    rows = []
    for names, part in without_repeats(frame).groupby(key):
        row = [*names, len(part)]
        for prefix in prefixes:
            values = part[f"{prefix}score"].to_numpy(dtype=float)
            mean, low, high, seeds = over_seeds(values)
            deviation = values.std(ddof=1) if seeds > 1 else math.nan
            row += [mean, deviation, *np.clip([low, high], 0, 100)]
        rows.append(row)
    columns = [prefix + name for prefix in prefixes for name in ("score", "sd", "low", "high")]
    return pd.DataFrame(rows, columns=[*key, "seeds", *columns])
