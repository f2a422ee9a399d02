"""OOD detectors. Each file registers its own."""

from oodsweep.core.detectors.base import DETECTORS, Detector, Scorer, register_detector

__all__ = ["DETECTORS", "Detector", "Scorer", "register_detector"]
