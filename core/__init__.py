"""Data, methods, training, detectors, metrics and the store. Knows nothing of scheduling."""
