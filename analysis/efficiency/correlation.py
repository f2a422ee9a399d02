"""Whether series that need fewer examples are also more robust: the paper's central question."""

import math

import numpy as np
import pandas as pd

from oodsweep.analysis.intervals import over_seeds

TOO_FEW = "it needs three trained series whose ID ranges overlap, or two on several ID sets"
NO_VARIATION = "the series do not differ in one of the two"

_COLUMNS = ["scope", "id", "ood", "correlation", "low", "high", "seeds", "comparisons", "note"]
_LIMIT = 1 - 1e-6
"""Fisher's z is infinite at ±1."""


def correlation_table(efficiency: pd.DataFrame, robustness: pd.DataFrame) -> pd.DataFrame:
    """Pearson's r between log ratio and effective robustness, per setting and overall.

    The arguments are the tables by seed. Each seed gives one r across the series, with the baseline
    at (0, 0). The mean and t-interval over seeds are taken on Fisher's z = artanh r.
    """
    key = ["id", "series", "seed"]
    points = robustness.merge(efficiency[[*key, "ratio"]], on=key)
    rows = [
        ["setting", id, ood, *_estimate(part)] for (id, ood), part in points.groupby(["id", "ood"])
    ]
    if rows:
        rows.append(["overall", None, None, *_estimate(points)])
    return pd.DataFrame(rows, columns=_COLUMNS)


def _estimate(points: pd.DataFrame) -> list[object]:
    points = points.dropna(subset=["ratio", "effective_robustness"])
    # With a single ratio, however many OOD sets share it, r would only repeat the sign of a gain.
    seeds = [
        part for _, part in points.groupby("seed") if part.groupby(["id", "series"]).ngroups > 1
    ]
    z = np.arctanh(np.clip([_within_settings(part) for part in seeds], -_LIMIT, _LIMIT))
    *ends, count = over_seeds(z)
    used = pd.concat(seeds) if seeds else points
    note = "" if count else NO_VARIATION if seeds else TOO_FEW
    return [*np.tanh(ends), count, len(used.drop_duplicates(["id", "ood", "series"])), note]


def _within_settings(points: pd.DataFrame) -> float:
    """r after centring each setting, so that differences between settings cannot produce it."""
    centred = []
    for _, part in points.groupby(["id", "ood"]):
        values = part[["ratio", "effective_robustness"]].to_numpy(dtype=float)
        values = np.vstack([[1.0, 0.0], values])
        values[:, 0] = np.log(values[:, 0])
        centred.append(values - values.mean(axis=0))
    x, y = np.vstack(centred).T
    if min(np.ptp(x), np.ptp(y)) < 1e-9:
        return math.nan
    return float(x @ y / math.sqrt((x @ x) * (y @ y)))
