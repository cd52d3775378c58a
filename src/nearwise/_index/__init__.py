"""Ways to use a metric: search, classify, and judge tuples."""
