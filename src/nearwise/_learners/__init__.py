"""One estimator a file: validate, call a solver, wrap a Metric."""
