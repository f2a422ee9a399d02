"""Shapes the tables of a detection report: holds settings fixed, and averages over seeds."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from oodsweep.analysis.content import Table
from oodsweep.analysis.scale import PERCENT
from oodsweep.analysis.tables import frame_of
from oodsweep.core.calibration.setting import preference

ID_TEST = "ID test"
"""Stands for the ID set's own test split in a `set` column."""
SHOWN_ROWS = 40

_TEXT = pd.StringDtype(na_value=np.nan)
"""What pandas 3 calls `str`. Under that name, pandas 2 would turn a gap into the text "None"."""
_TYPES = {
    **dict.fromkeys(["id", "ood", "set", "model", "detector", "noise", "beta"], _TEXT),
    **{"size": "int64", "seed": "int64", "s": "Int64", "t": "Int64", "lambda": "float64"},
}


def typed(rows: list[dict[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """Make a frame whose identifying columns have the same types whether or not they are empty."""
    frame = frame_of(rows, list(columns))
    for name in _TYPES.keys() & set(columns):
        with contextlib.suppress(TypeError, ValueError):  # A plug-in's `t` can be anything.
            frame[name] = frame[name].astype(_TYPES[name])
    return frame


def beta_ends(text: str) -> tuple[float, ...]:
    """Read a β schedule back from a table's text, such as `0.0001-0.02`."""
    return tuple(float(end) for end in text.split("-"))


def at_defaults(
    frame: pd.DataFrame, *columns: str, by: Sequence[str] = ("id", "model")
) -> pd.DataFrame:
    """Hold columns fixed, so that a figure varies one thing only.

    Args:
        frame: A table of settings.
        *columns: The columns to fix, one after another. `size` is fixed at its largest value, and a
            setting at the value nearest its default.
        by: The columns of the groups within which each value is chosen.
    """
    for column in columns:
        values = sorted(frame[column].dropna().unique(), key=lambda v: _preference(column, v))
        frame = _first_of(frame, column, values, by)
    return frame


def nearest_t(frame: pd.DataFrame, t: int) -> pd.DataFrame:
    """Keep, for each ID set and model, the rows at the t nearest to the one given."""
    values = sorted(frame["t"].dropna().unique(), key=lambda value: (abs(value - t), value))
    return _first_of(frame, "t", values, ("id", "model"))


def varying(frame: pd.DataFrame, column: str, by: Sequence[str] = ("id", "model")) -> pd.DataFrame:
    """Keep the groups in which a column has several values."""
    return frame[frame.groupby(list(by))[column].transform("nunique") > 1]


def over_seeds(frame: pd.DataFrame, keys: Sequence[str], values: Sequence[str]) -> pd.DataFrame:
    """Average a table over its seeds.

    Args:
        frame: A table with one row for each combination of `keys` and `seed`.
        keys: The columns that name a row of the result.
        values: The columns to average.

    Returns:
        The number of `seeds`, and each value's mean and `<value>_sd`, which is NaN for one seed.
    """
    if frame.duplicated([*keys, "seed"]).any():
        raise ValueError(f"Rows that differ in more than their seed share {', '.join(keys)}.")
    statistics = {"seeds": ("seed", "size")}
    for value in values:
        statistics |= {value: (value, "mean"), f"{value}_sd": (value, "std")}
    return frame.groupby(list(keys), sort=False, dropna=False, as_index=False).agg(**statistics)


def spread_text(mean: float, deviation: float) -> str:
    """Write `97.3 ± 0.4`, or `97.3` for one seed."""
    if math.isnan(mean):
        return ""
    return " ± ".join(PERCENT.show(value) for value in (mean, deviation) if not math.isnan(value))


def tidy_table(name: str, frame: pd.DataFrame, caption: str) -> Table:
    """Make a table with a row for each point of a figure. The page folds it if it is long."""
    return Table(name, frame.reset_index(drop=True), caption, shown=len(frame) <= SHOWN_ROWS)


def _first_of(
    frame: pd.DataFrame, column: str, values: list[Any], by: Sequence[str]
) -> pd.DataFrame:
    """Keep, in each group, the rows whose value comes first in `values`."""
    places = {value: place for place, value in enumerate(values)}
    rank = pd.Series([places.get(v, len(places)) for v in frame[column]], frame.index, "int64")
    return frame[rank == rank.groupby([frame[key] for key in by]).transform("min")]


def _preference(column: str, value: Any) -> tuple[Any, ...]:
    if column == "size":
        return (-value,)
    if column == "beta":
        return preference("beta", beta_ends(value))
    return preference(column, value.item() if isinstance(value, np.generic) else value)
