"""The contracts that every method and detector keeps. Subclass one, and run it with pytest."""

from oodsweep.testing.detectors import DetectorContract
from oodsweep.testing.methods import MethodContract

__all__ = ["DetectorContract", "MethodContract"]
