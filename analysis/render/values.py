"""Writes a table's values as text: exact for files that are read again, rounded for people."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from oodsweep.analysis.scale import twelve_digits

_WHOLE = {"size", "seed", "shots", "steps", "trial", "s", "t"}
"""Columns of integers, which pandas turns into floats where they have gaps."""
_SETTINGS = {"lambda", "lam", "learning_rate", "weight_decay", "warmup", "warmup_ratio", "epochs"}
"""Columns of chosen values, which are never padded or cut to two decimals."""
_NAMES = {"id", "ood", "set", "model", "method", "series", "baseline", "detector", "size", "seed"}
_NAMES |= {"seeds", "seeds_left_out", "models_at_chance", "noise", "beta", "state", "metric"}
"""Columns that say what a row is about, and hold no result."""
_NO_MODEL = {"none", "all"}
"""The `model` of the baselines and of the ensemble, which a detector's name already implies."""


def plain_values(column: pd.Series) -> list[Any]:
    """Return a column's values as None, bool, int, float or str."""
    return [_plain(value, column.name in _WHOLE) for value in column.astype(object)]


def exact(value: Any) -> str:
    """Write a plain value. A float keeps twelve digits, which hides the order of summation."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return repr(twelve_digits(value)) if isinstance(value, float) else str(value)


def rounded(column: pd.Series) -> list[str]:
    """Write a column with the `decimals` in its `attrs`, by default two.

    Settings, and a column of values too small for those decimals, get four significant digits.
    """
    values = plain_values(column)
    largest = max((abs(value) for value in values if isinstance(value, float)), default=0)
    decimals = column.attrs.get("decimals", 2)
    show: Callable[[float], str] = partial(_fixed, decimals)
    if column.name in _SETTINGS or 0 < largest < 10.0 ** (1 - decimals):
        show = "{:.4g}".format
    return [
        show(twelve_digits(value)) if isinstance(value, float) else exact(value) for value in values
    ]


def is_numeric(column: pd.Series) -> bool:
    """Say whether a column holds numbers, and nothing else but gaps."""
    types = {type(value) for value in plain_values(column) if value is not None}
    return bool(types) and types <= {int, float}


def _fixed(decimals: int, value: float) -> str:
    """Write that many decimals, or more if a value that is not zero would show as zero."""
    return f"{value:.2g}" if 1e-9 < abs(value) < 0.5 / 10**decimals else f"{value:z.{decimals}f}"


def _plain(value: Any, whole: bool) -> Any:
    if isinstance(value, tuple | list | np.ndarray):
        return f"({', '.join(exact(_plain(item, False)) for item in value)})"
    if pd.isna(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        number = float(value)
        return int(number) if whole and number.is_integer() else number
    return str(value)


def informative(frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Narrow a table for readers, so that its scores fit on a page or a phone.

    Returns:
        The table without its empty columns, and without the columns that name one and the same
        thing in every row; and those things, as in `id: sst2; model: bert`.
    """
    texts = {name: set(rounded(column)) for name, column in frame.items()}
    if len(texts.get("model", set()) - _NO_MODEL) == 1:
        texts["model"] -= _NO_MODEL
    kept = [name for name in frame.columns if any(texts[name])]
    constant = [name for name in kept if name in _NAMES and len(texts[name]) == 1]
    if len(constant) == len(kept):
        return frame[kept], ""
    shared = "; ".join(f"{name}: {texts[name].pop()}" for name in constant)
    return frame[kept].drop(columns=constant), shared
