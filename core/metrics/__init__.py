"""Scores of predictions and of detectors, in percent."""
