"""Exploring a table: its groups, its odd rows, and a map of it."""
