"""Signals from Gaussians fitted to ID features."""

import numpy as np

from oodsweep.core.columns import Columns
from oodsweep.core.detectors.base import Signal
from oodsweep.core.detectors.neighbours import unit_length

_MIN_SHRINKAGE = 1e-6


def fit_gaussians(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean, and a matrix W with W Wᵀ = Σ⁻¹ for their shared covariance.

    Σ is shrunk towards a sphere (Ledoit and Wolf 2004). A pseudo-inverse would ignore every
    direction in which ID does not vary, and with few examples OOD lies mostly there.
    """
    from sklearn.covariance import ledoit_wolf_shrinkage

    names, classes = np.unique(labels, return_inverse=True)
    means = np.stack([features[classes == number].mean(axis=0) for number in range(len(names))])
    centred = features - means[classes]
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    if variances.mean() < 1e-20:  # One example a class: all that is left is the plain distance.
        return means, np.eye(features.shape[1])
    shrinkage = max(ledoit_wolf_shrinkage(centred, assume_centered=True), _MIN_SHRINKAGE)
    return means, directions / np.sqrt((1 - shrinkage) * variances + shrinkage * variances.mean())


def squared_distance(features: np.ndarray, means: np.ndarray, whiten: np.ndarray) -> np.ndarray:
    """min over classes of (h − μ)ᵀ Σ⁻¹ (h − μ)."""
    white = features @ whiten
    return np.min([np.square(white - mean).sum(axis=1) for mean in means @ whiten], axis=0)


class Mahalanobis(Signal):
    """Equations 11 to 13 of Wang et al. 2023 (Lee et al. 2018), or 15 without classes."""

    reference = "train"
    by_class: bool = False
    normalise: bool = False

    def fit(self, reference: Columns) -> Columns:
        labels = reference["label"] if self.by_class else np.zeros(len(reference["features"]))
        means, whiten = fit_gaussians(self.features(reference), labels)
        return {"means": means, "whiten": whiten}

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        return squared_distance(self.features(outputs), fitted["means"], fitted["whiten"])

    def features(self, outputs: Columns) -> np.ndarray:
        features = outputs["features"].astype(float)
        return unit_length(features) if self.normalise else features


class RelativeMahalanobis(Mahalanobis):
    """The distance to the nearest class, minus that to all of ID (Ren et al. 2021)."""

    by_class: bool = True

    def fit(self, reference: Columns) -> Columns:
        mean, whiten = fit_gaussians(self.features(reference), np.zeros(len(reference["label"])))
        return super().fit(reference) | {"overall_mean": mean, "overall_whiten": whiten}

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        overall = fitted["overall_mean"], fitted["overall_whiten"]
        return super().score(fitted, outputs) - squared_distance(self.features(outputs), *overall)
