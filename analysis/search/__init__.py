"""Diagnostics of the hyperparameter search, for both kinds of study."""
