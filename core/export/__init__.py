"""Exports: folders that hold a trained model or a calibrated detector, and applying them."""
