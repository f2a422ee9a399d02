"""The features of the report's bag-of-words baselines."""

from string import punctuation
from typing import Any

from oodsweep.core.data.words import split_words

MOST_WORK = 250_000
"""Examples × (outputs + 25), beyond which a baseline would slow the report down."""
LOGISTIC = {"C": 30, "solver": "newton-cg", "tol": 1e-3}
"""The settings of a logistic regression on these features."""
_MOST_CHARACTERS = 2000


class WordCounts:
    """Turns texts into rows of TF-IDF weights, of unit length.

    Args:
        train: The texts that give the vocabulary. At least one must have a word.
    """

    def __init__(self, train: list[str]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self._weights = TfidfVectorizer(analyzer=_words, sublinear_tf=True, max_features=20_000)
        self._weights.fit(train)

    @classmethod
    def of(cls, train: list[str], outputs: int) -> "WordCounts | None":
        """Fit them for a model with so many outputs. None if that is slow, or there is no word."""
        is_quick = len(train) * (outputs + 25) <= MOST_WORK
        return cls(train) if is_quick and any(map(_words, train)) else None

    def __call__(self, texts: list[str]) -> Any:
        """A sparse matrix with a row for each text."""
        return self._weights.transform(texts)


def overlap(first: str, second: str) -> float:
    """The cosine of two texts' sets of words. It also counts words that training has not seen."""
    ours, theirs = set(_words(first)), set(_words(second))
    return len(ours & theirs) / max(1, len(ours) * len(theirs)) ** 0.5


def _words(text: str) -> list[str]:
    words = split_words(text[:_MOST_CHARACTERS].lower())
    return list(filter(None, (word.strip(punctuation) for word in words)))
