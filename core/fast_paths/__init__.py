"""Faster ways to compute the stock model's maths. `engine.fast_paths: false` turns them all off.

Each one skips or reorders calls of the model's modules, so each asks `stock.is_stock` first.
"""
