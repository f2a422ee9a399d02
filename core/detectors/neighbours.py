"""Scorers from the nearest ID examples, by the cosine of their features."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from oodsweep.core.detectors.base import Scorer, register_detector
from oodsweep.core.storage.columns import Columns

_CHUNK = 256
"""The rows that are compared with the reference at once, which bounds the memory."""
_FEW = 32
"""Up to this many rows, a quick float32 search narrows the reference before the exact one."""
_ROUNDING = 1e-4
"""More than the rounding error of a float32 cosine."""


def unit_length(features: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. A row of zeros stays as it is."""
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)


@register_detector("knn", method="finetune")
@register_detector("frozen_knn", method="frozen")
@register_detector("prototype_knn", method="prototype")
class Neighbour(Scorer):
    """Minus the mean cosine to the k nearest ID training examples, after Sun et al. 2022.

    With `unknown_weight`, a text that is nearer to an example of no class than to every known one
    scores higher by that weight times the difference of the two cosines. Other texts keep their
    scores, so new kinds of unknown text are caught as often as without it.
    """

    needs = ("features",)
    reference: ClassVar[Literal["train", "dev"]] = "train"
    k: int = Field(default=5, ge=1, description="The neighbours to average over.")
    unknown_weight: float | None = Field(
        default=None, ge=0, description="Learns from the rows that the data's `unknown` names."
    )

    @property
    def learns_unknown(self) -> bool:
        return bool(self.unknown_weight)

    def fit(self, reference: Columns) -> Columns:
        return {"features": reference["features"]}

    def fit_unknown(self, unknown: Columns) -> Columns:
        return {"unknown": unknown["features"]} if len(unknown["features"]) else {}

    def prepared(self, fitted: Columns) -> Columns:
        return fitted | {"unit": unit_length(fitted["features"]).astype(np.float32)}

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        known, features = fitted["features"], outputs["features"]
        if "unit" in fitted and len(features) <= _FEW and self.k < len(known):
            # Float32 is enough to rule out all that are not among the nearest, or close to it.
            cosines = unit_length(features).astype(np.float32) @ fitted["unit"].T
            least = np.partition(cosines, -self.k, axis=1)[:, [-self.k]]
            known = known[(cosines >= least - _ROUNDING).any(axis=0)]
        return self._scores(known, fitted.get("unknown"), features, skip=0)

    def score_reference(self, fitted: Columns, reference: Columns) -> np.ndarray:
        """Skip each example's nearest neighbour, which is the example itself."""
        known = fitted["features"]
        return self._scores(known, fitted.get("unknown"), reference["features"], len(known) > 1)

    def _scores(
        self, known: np.ndarray, unknown: np.ndarray | None, features: np.ndarray, skip: int
    ) -> np.ndarray:
        """Score each row by its k nearest in `known`, after the first `skip`, and by `unknown`."""
        # A fine-tuned classifier's cosines crowd near 1, where float32 would tie them.
        known, count = unit_length(known.astype(float)), min(self.k + skip, len(known))
        unknown = None if unknown is None else unit_length(unknown.astype(float))
        scores = np.empty(len(features))
        for start in range(0, len(features), _CHUNK):
            unit = unit_length(features[start : start + _CHUNK].astype(float))
            distance = -unit @ known.T
            nearest = np.sort(np.partition(distance, count - 1, axis=1)[:, :count], axis=1)
            scores[start : start + _CHUNK] = nearest[:, skip:].mean(axis=1)
            if unknown is not None:
                lead = (unit @ unknown.T).max(axis=1) + nearest[:, int(skip)]
                scores[start : start + _CHUNK] += self.unknown_weight * np.maximum(lead, 0)
        return scores


@register_detector("cosine", method="finetune")
class Cosine(Neighbour):
    """Minus the cosine to the nearest example of ID dev (equation 8 of Wang et al. 2023)."""

    reference = "dev"
    k: int = Field(default=1, ge=1, description="The neighbours to average over.")
