"""The learned metric as a value, and its file. NumPy and SciPy are enough here."""
