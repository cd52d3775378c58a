"""The ``nearwise`` command. Until a command runs, nothing here imports NumPy."""
