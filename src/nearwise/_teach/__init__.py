"""Learning from a person who judges a few pairs at a time."""
