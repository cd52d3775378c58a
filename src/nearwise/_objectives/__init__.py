"""Losses, gradients and statistics of blocks of rows."""
