"""Predictions that are weighted sums over training rows, under a learned distance."""
