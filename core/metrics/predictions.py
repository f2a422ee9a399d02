"""The metrics of predictions."""

import math
from collections import Counter

import numpy as np

from oodsweep.core.metrics.base import METRICS, Metric, Predictions
from oodsweep.core.metrics.tasks import task_scores

BINS = 15


def matthews(found: Predictions) -> float:
    """(c·n − Σ pₖtₖ) / √((n² − Σ pₖ²)(n² − Σ tₖ²)), from −100 to 100; 0 if a side is constant.

    c of n rows are right, and class k is predicted pₖ times and true tₖ times (Gorodkin 2004).
    """
    guesses = [found.collapse.get(name, name) for name in found.predicted]
    labels, n = found.examples.label or [], len(guesses)
    predicted, true = Counter(guesses), Counter(labels)
    right = sum(guess == label for guess, label in zip(guesses, labels, strict=True))
    spread = math.prod(n * n - sum(k * k for k in side.values()) for side in (predicted, true))
    by_chance = sum(count * true[name] for name, count in predicted.items())
    return 100 * (right * n - by_chance) / math.sqrt(spread) if spread else 0.0


def calibration_error(found: Predictions) -> float:
    """Σ over 15 equal bins of confidence of their share × |accuracy − confidence|.

    After Guo et al. 2017. Classes that count as one label add their probabilities.
    """
    assert found.logits is not None
    logits = found.logits.astype(float)
    probabilities = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
    columns = np.array([found.collapse.get(name, name) for name in found.classes])
    guesses = np.array([found.collapse.get(name, name) for name in found.predicted])
    confidence = (probabilities * (guesses[:, None] == columns)).sum(axis=1)
    right = guesses == np.array(found.examples.label)
    bins = np.clip(np.ceil(confidence * BINS).astype(int) - 1, 0, BINS - 1)
    return 100 * float(np.abs(np.bincount(bins, right - confidence)).sum()) / len(bins)


def _shared(name: str, title: str, task: str, *, counts: bool = False) -> None:
    def compute(found: Predictions) -> float:
        return task_scores(found.predicted, found.examples, found.collapse)[name]

    METRICS.add(name, Metric(title, task, compute, counts=counts))


_shared("accuracy", "accuracy", "classification", counts=True)
_shared("macro_f1", "macro-F1", "classification")
_shared("f1", "F1", "qa")
_shared("exact_match", "exact match", "qa", counts=True)
METRICS.add("matthews", Metric("Matthews correlation", "classification", matthews, ranks=False))
METRICS.add(
    "calibration_error",
    Metric(
        "calibration error", "classification", calibration_error, ranks=False, needs_logits=True
    ),
)
