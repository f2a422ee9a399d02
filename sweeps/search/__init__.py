"""The search within a cell, and its record in Optuna."""
