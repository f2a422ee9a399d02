"""The detectors that every study has."""

from oodsweep.core.detectors.base import register_detector
from oodsweep.core.detectors.text import Length, Unigram

register_detector("length", always=True)(Length)
register_detector("unigram", always=True)(Unigram)
