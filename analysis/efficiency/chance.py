"""The score that a model can reach without reading the text."""

import math
from collections import Counter
from typing import NamedTuple

from oodsweep.core.data.examples import Examples

# Question answering has no classes to guess among. These levels are our convention.
_QA_LEVELS = {"f1": 5.0, "exact_match": 1.0}


class Chance(NamedTuple):
    level: float
    ceiling: float
    """The highest score that luck with the test rows explains: one-sided, at 95%."""


def chance_of(examples: Examples, metric: str) -> Chance:
    """The largest class's share for accuracy; 100 / classes, which guesses cannot beat, for F1."""
    if metric in _QA_LEVELS:
        level = _QA_LEVELS[metric]
    else:
        counts = Counter(examples.label or [])
        level = 100 * (
            max(counts.values()) / len(examples) if metric == "accuracy" else 1 / len(counts)
        )
    return Chance(level, level + 1.645 * math.sqrt(level * (100 - level) / len(examples)))
