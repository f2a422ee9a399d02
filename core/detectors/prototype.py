"""The nearest-neighbour score on the features that `prototype` has tuned."""

from oodsweep.core.detectors.base import register_detector
from oodsweep.core.detectors.neighbours import Neighbour

register_detector("prototype_knn", method="prototype")(Neighbour)
