"""Each series against the baseline, at equal ID score.

Nested sizes are correlated and seeds are not. So each seed gives one estimate, from its own fit of
the baseline, and intervals come from the spread of those estimates.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from oodsweep.analysis.efficiency.learning_curve import LearningCurve, mean_log_ratio
from oodsweep.analysis.efficiency.line import fit_line
from oodsweep.analysis.intervals import over_seeds

NO_SEED = "the two have no finished seed in common"
NO_CURVE = "the baseline has no curve over two or more ID scores"
NO_OVERLAP = "their ID ranges do not overlap"
NO_POINT = "none of its models lies within the baseline's ID range"
AT_CHANCE = "their ID ranges overlap only at chance"

_BY_SEED = ["series", "baseline", "seed", "id_from", "id_to"]
_OVER_SEEDS = ["low", "high", "seeds", "seeds_left_out", "id_from", "id_to", "note"]


def robustness_by_seed(scores: pd.DataFrame, baseline: str, axes: str) -> pd.DataFrame:
    """Effective robustness (Taori et al. 2020): the mean of OOD − baseline's line at that ID score.

    Only models within the ID range of the baseline count: its line is never extrapolated.
    """
    rows = []
    for row, base, own in _pairs(scores, ["id", "ood"], baseline):
        rows.append(row)
        if base is None:
            continue
        line = fit_line(_column(base, "id_score"), _column(base, "ood_score"), axes)
        if line is None:
            row["note"] = NO_CURVE
            continue
        x, y = _column(own, "id_score"), _column(own, "ood_score")
        inside = (x >= line.low) & (x <= line.high)
        if not inside.any():
            row["note"] = NO_POINT if x.min() < line.low < x.max() else NO_OVERLAP
            continue
        row["effective_robustness"] = float(np.mean(y[inside] - line.predict(x[inside])))
        row.update(id_from=x[inside].min(), id_to=x[inside].max())
    return pd.DataFrame(rows, columns=["id", "ood", *_BY_SEED, "effective_robustness", "note"])


def efficiency_by_seed(
    cells: pd.DataFrame, baseline: str, floors: Mapping[str, float]
) -> pd.DataFrame:
    """The `ratio` of the baseline's examples to the series', for ID scores above the set's floor.

    A zero-shot series has no ratio. It has a `worth`: the examples the baseline needs to equal it.
    """
    rows = []
    for row, base, own in _pairs(cells, ["id"], baseline):
        rows.append(row)
        row["zero_shot"] = bool((own["size"] == 0).all())
        if base is None:
            continue
        curve = _curve(base) if (base["size"] > 0).all() else None
        if curve is None or curve.low == curve.high:
            row["note"] = NO_CURVE
            continue
        other = None if row["zero_shot"] else _curve(own)
        ends = (other.low, other.high) if other else (own["id_score"].iloc[0],) * 2
        low, high = max(curve.low, ends[0]), min(curve.high, ends[1])
        if low > high or high <= floors[row["id"]]:
            row["note"] = NO_OVERLAP if low > high else AT_CHANCE
            continue
        low = max(low, floors[row["id"]])
        row.update(id_from=low, id_to=high)
        if other:
            row["ratio"] = math.exp(mean_log_ratio(curve, other, low, high))
        else:
            row["worth"] = math.exp(curve.log_examples(low))
    return pd.DataFrame(rows, columns=["id", *_BY_SEED, "zero_shot", "ratio", "worth", "note"])


def mean_over_seeds(by_seed: pd.DataFrame, value: str, geometric: bool = False) -> pd.DataFrame:
    """A column's mean and t-interval for each comparison, with the reason for any seed left out."""
    key = [column for column in ("id", "ood", "series", "baseline") if column in by_seed]
    rows = []
    for names, part in by_seed.groupby(key):
        values = _column(part, value)
        *ends, seeds = over_seeds(np.log(values) if geometric else values)
        compared = part["id_from"].min(), part["id_to"].max()
        note = "; ".join(sorted(set(part["note"].dropna())))
        numbers = np.exp(ends) if geometric else ends
        rows.append([*names, *numbers, seeds, len(part) - seeds, *compared, note])
    return pd.DataFrame(rows, columns=[*key, value, *_OVER_SEEDS])


def _pairs(
    frame: pd.DataFrame, key: list[str], baseline: str
) -> Iterator[tuple[dict[str, Any], pd.DataFrame | None, pd.DataFrame]]:
    """For each series and seed: a row that names them, the baseline's models, and its own."""
    for names, setting in frame.groupby(key):
        bases = dict(list(setting[setting["series"] == baseline].groupby("seed")))
        for series, models in setting[setting["series"] != baseline].groupby("series"):
            seeds = dict(list(models.groupby("seed")))
            if bases and (models["size"] == 0).all():
                # One zero-shot result holds for every seed; only the baseline varies.
                seeds = dict.fromkeys(bases, models.iloc[:1])
            for seed, own in seeds.items():
                row = dict(
                    zip(key, names, strict=True), series=series, baseline=baseline, seed=seed
                )
                yield row | ({} if seed in bases else {"note": NO_SEED}), bases.get(seed), own


def _curve(models: pd.DataFrame) -> LearningCurve:
    return LearningCurve(_column(models, "size"), _column(models, "id_score"))


def _column(frame: pd.DataFrame, name: str) -> np.ndarray:
    return frame[name].to_numpy(dtype=float)
