"""Compiled loops. Import these modules inside functions, so that Numba loads only when needed."""
