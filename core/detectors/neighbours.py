"""Signals from the nearest ID examples, by the cosine of their features."""

import numpy as np

from oodsweep.core.columns import Columns
from oodsweep.core.detectors.base import Signal

_CHUNK = 256


def unit_length(features: np.ndarray) -> np.ndarray:
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)


class Neighbour(Signal):
    """Minus the cosine to the k-th nearest ID training example (Sun et al. 2022)."""

    reference = "train"
    k: int = 1

    def fit(self, reference: Columns) -> Columns:
        return {"features": reference["features"]}

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        return self._kth(fitted["features"], outputs["features"], self.k)

    def score_reference(self, fitted: Columns, reference: Columns) -> np.ndarray:
        """An example is nearest to itself, and is never its own neighbour."""
        return self._kth(fitted["features"], reference["features"], self.k + 1)

    @staticmethod
    def _kth(known: np.ndarray, features: np.ndarray, k: int) -> np.ndarray:
        # A fine-tuned classifier's cosines crowd near 1, where float32 would tie them.
        known, place = unit_length(known.astype(float)), min(k, len(known)) - 1
        scores = np.empty(len(features))
        for start in range(0, len(features), _CHUNK):
            distance = -unit_length(features[start : start + _CHUNK].astype(float)) @ known.T
            scores[start : start + _CHUNK] = np.partition(distance, place, axis=1)[:, place]
        return scores


class Cosine(Neighbour):
    """Minus equation 8 of Wang et al. 2023: the nearest example of ID dev."""

    reference = "dev"
