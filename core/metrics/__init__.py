"""Scores of predictions and of detectors, in percent."""

from oodsweep.core.metrics.base import METRICS, Metric, Predictions, all_metrics

__all__ = ["METRICS", "Metric", "Predictions", "all_metrics"]
