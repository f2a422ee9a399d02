"""Scorers from Gaussians fitted to ID features."""

import numpy as np

from oodsweep.core.columns import Columns
from oodsweep.core.detectors.base import Scorer
from oodsweep.core.detectors.neighbours import unit_length

_MIN_SHRINKAGE = 1e-6


def fit_gaussians(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean, and their shared covariance.

    It is shrunk towards a sphere (Ledoit and Wolf 2004). A pseudo-inverse would ignore every
    direction in which ID does not vary, and with few examples OOD lies mostly there.
    """
    from sklearn.covariance import ledoit_wolf_shrinkage, shrunk_covariance

    names, classes = np.unique(labels, return_inverse=True)
    means = np.stack([features[classes == number].mean(axis=0) for number in range(len(names))])
    centred = features - means[classes]
    if np.square(centred).mean() < 1e-20:  # One example a class leaves the plain distance.
        return means, np.eye(features.shape[1])
    shrinkage = max(ledoit_wolf_shrinkage(centred, assume_centered=True), _MIN_SHRINKAGE)
    return means, shrunk_covariance(centred.T @ centred / len(centred), shrinkage)


def whitening(covariance: np.ndarray) -> np.ndarray:
    """W with W Wᵀ = Σ⁻¹."""
    variances, directions = np.linalg.eigh(covariance)
    return directions / np.sqrt(variances)


def squared_distance(features: np.ndarray, means: np.ndarray, whiten: np.ndarray) -> np.ndarray:
    """min over classes of (h − μ)ᵀ Σ⁻¹ (h − μ)."""
    white = features @ whiten
    return np.min([np.square(white - mean).sum(axis=1) for mean in means @ whiten], axis=0)


class Mahalanobis(Scorer):
    """Equations 11 to 13 of Wang et al. 2023 (Lee et al. 2018), or 15 without classes."""

    reference = "train"
    by_class: bool = False
    normalise: bool = False

    def fit(self, reference: Columns) -> Columns:
        labels = reference["label"] if self.by_class else np.zeros(len(reference["features"]))
        means, covariance = fit_gaussians(self.features(reference), labels)
        return {"means": means, "whiten": whitening(covariance)}

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        return squared_distance(self.features(outputs), fitted["means"], fitted["whiten"])

    def features(self, outputs: Columns) -> np.ndarray:
        features = outputs["features"].astype(float)
        return unit_length(features) if self.normalise else features


class RelativeMahalanobis(Mahalanobis):
    """The distance to the nearest class, minus that to all of ID (Ren et al. 2021)."""

    by_class: bool = True

    def fit(self, reference: Columns) -> Columns:
        """The overall covariance is the shared one plus that of the class means.

        Shrunk on its own, it would no longer cancel in directions where classes do not differ.
        """
        means, within = fit_gaussians(self.features(reference), reference["label"])
        shares = np.unique(reference["label"], return_counts=True)[1] / len(reference["label"])
        mean = (shares @ means)[None]
        between = (means - mean).T * shares @ (means - mean)
        return {
            "means": means,
            "whiten": whitening(within),
            "overall_mean": mean,
            "overall_whiten": whitening(within + between),
        }

    def score(self, fitted: Columns, outputs: Columns) -> np.ndarray:
        overall = fitted["overall_mean"], fitted["overall_whiten"]
        return super().score(fitted, outputs) - squared_distance(self.features(outputs), *overall)
