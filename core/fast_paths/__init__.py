"""Faster ways to compute the stock model's maths."""
