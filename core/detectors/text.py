"""Scorers that need no model. They show when a benchmark is trivial."""

import math
import re
from collections import Counter

import numpy as np

from oodsweep.core.columns import Columns, ragged
from oodsweep.core.detectors.base import Scorer


class Length(Scorer):
    """The number of words."""

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        return np.array([len(text.split()) for text in outputs["text"]], dtype=float)


class Unigram(Scorer):
    """The mean negative log-likelihood of a text's words, with add-one smoothing."""

    reference = "train"

    def fit(self, reference: Columns) -> Columns:
        counts = Counter(word for text in reference["text"] for word in _words(text))
        return {"words": ragged(counts), "counts": np.array(list(counts.values()))}

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        unseen = math.log(fitted["counts"].sum() + len(fitted["counts"]) + 1)
        seen = dict(zip(fitted["words"], unseen - np.log1p(fitted["counts"]), strict=True))
        texts = (_words(text) or [""] for text in outputs["text"])
        return np.array([sum(seen.get(w, unseen) for w in words) / len(words) for words in texts])


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", text.lower())
