"""MLflow: recording a run, and browsing it."""
